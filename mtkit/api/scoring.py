"""`score`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mtkit.api.corpus import Data, as_source
from mtkit.api.feedback import OnProgress, log_warnings
from mtkit.arguments import only_strings, type_checked
from mtkit.errors import UsageError, render
from mtkit.evaluation import tables, texts
from mtkit.evaluation.evaluator import Evaluator, ScoreOptions
from mtkit.evaluation.scoring import Resampling
from mtkit.evaluation.significance import SEED
from mtkit.streams import Source
from mtkit.streams.files import FilePath

Text = FilePath | Iterable[str]


@dataclass(frozen=True)
class Scores:
    """Corpus scores. A metric that was not asked for is None."""

    bleu: float | None
    chrf: float | None
    ter: float | None
    comet: float | None
    kept: dict[str, float | None]  # with `source`: the share of its placeholders, tags and numbers that was kept
    signatures: dict[str, str] = field(repr=False)  # by metric
    warnings: list[str] = field(repr=False)
    details: dict[str, Any] = field(repr=False)  # as in `mtkit score --json`


@type_checked
def score(
    hypotheses: Text,
    references: Text | None = None,
    *more_references: Text,
    lang: str | None = None,
    source: Text | None = None,
    glossary: FilePath | Mapping[str, str] | None = None,
    metrics: Sequence[str] | None = None,
    comet: FilePath | None = None,
    comet_precision: str | None = None,
    tokenize: str | None = None,
    lowercase: bool = False,
    chrf_beta: float = 2,
    chrf_word_order: int = 0,
    ter_case_sensitive: bool = False,
    ter_normalized: bool = False,
    ter_asian: bool = False,
    confidence: bool = False,
    seed: int = SEED,
    seen: Data | None = None,
    resegment: bool = False,
    wrong_language: bool = False,
    sentences: bool = False,
    encoding: str | None = None,
    on_progress: OnProgress | None = None,
) -> Scores:
    """Score translations, with sacreBLEU's numbers. Each text is a path or an iterable with a string for each line.

    The options are those of `mtkit score`. A reference-free `comet` model needs `source` but no `references`.
    """
    options = ScoreOptions(
        lang=lang,
        metrics=[metrics] if isinstance(metrics, str) else metrics,
        comet=comet,
        comet_precision=comet_precision,
        tokenize=tokenize,
        lowercase=lowercase,
        chrf_beta=chrf_beta,
        chrf_word_order=chrf_word_order,
        ter_case_sensitive=ter_case_sensitive,
        ter_normalized=ter_normalized,
        ter_asian=ter_asian,
        resegment=resegment,
        wrong_language=wrong_language,
        glossary=glossary,
    )
    corpora: list[Source] = [] if seen is None else [as_source(seen, "seen")]
    evaluation = Evaluator(options).evaluate(
        [_read(hypotheses, "hypotheses", encoding)],
        [_read(text, "references", encoding) for text in (references, *more_references) if text is not None],
        None if source is None else _read(source, "source", encoding),
        resampling=Resampling(confidence, seed=seed),
        seen=corpora,
        on_progress=on_progress or (lambda fraction, status: None),
    )
    warnings = log_warnings(evaluation.warnings) + list(map(render, evaluation.notes))
    (result,) = tables.as_json(evaluation.systems, evaluation.seen, sentences, warnings)
    signatures = {key: metric.signature for key, metric in evaluation.systems[0].results.items()}
    kept = {kind: counts["share"] for kind, counts in result["details"].get("kept", {}).items()}
    return Scores(
        bleu=result["bleu"],
        chrf=result["chrf"],
        ter=result["ter"],
        comet=result["comet"],
        kept=kept,
        signatures=signatures,
        warnings=warnings,
        details=result["details"],
    )


def _read(text: Text, argument: str, encoding: str | None) -> texts.Named:
    if isinstance(text, str) and " " in text and not os.path.exists(text):  # noqa: PTH110
        raise UsageError(f"`{argument}` is a string, but no file has that name; to score one sentence, pass a list")
    if isinstance(text, str | os.PathLike):
        return texts.read(text, encoding)
    lines = only_strings(text, argument, ", and each further reference as an argument of its own")
    return texts.Named(argument, [line.removesuffix("\n") for line in lines])
