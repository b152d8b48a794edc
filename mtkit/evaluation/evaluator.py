"""All that `score` does, from texts and options to scores and warnings."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mtkit import host
from mtkit.errors import UsageError
from mtkit.evaluation import texts
from mtkit.evaluation.metrics import Bleu, Chrf, Metric, Ter
from mtkit.evaluation.scoring import Resampling, System, bleu_warnings, score_systems
from mtkit.evaluation.seen import find_seen
from mtkit.evaluation.texts import Named
from mtkit.streams import Source
from mtkit.streams.files import FilePath
from mtkit.text.languages import known_code, language_code

if TYPE_CHECKING:
    from mtkit.external.comet.model import CometModel

METRICS = ("bleu", "chrf", "ter")
TER_NOTE = "TER takes text between spaces for a word; --ter-asian makes each Chinese character one"


@dataclass(frozen=True)
class ScoreOptions:
    """Each field is the option of `mtkit score` with the same name."""

    lang: str | None = None
    metrics: Sequence[str] | None = None  # by default METRICS, if there is a reference
    comet: FilePath | None = None
    comet_precision: str | None = None
    tokenize: str | None = None
    lowercase: bool = False
    chrf_beta: float = 2
    chrf_word_order: int = 0
    ter_case_sensitive: bool = False
    ter_normalized: bool = False
    ter_asian: bool = False
    resegment: bool = False
    wrong_language: bool = False
    glossary: FilePath | Mapping[str, str] | None = None


@dataclass
class Evaluation:
    systems: list[System]
    seen: np.ndarray | None  # a mask of the test lines that are in the training data
    warnings: list[str]  # why the scores may be wrong
    notes: list[str]


class Evaluator:
    """Its options are checked when it is created, before any translation has to arrive."""

    def __init__(self, options: ScoreOptions) -> None:
        if options.wrong_language and not options.lang:
            raise UsageError("--wrong-language needs the expected language; add --lang")
        self.options = options
        self._language = _target_language(options.lang)
        self._glossary = None
        if options.glossary is not None:
            from mtkit.filters.terminology import open_glossary

            self._glossary = open_glossary(options.glossary).towards(self._language)
        self._bleu = Bleu(self._language, options.tokenize, options.lowercase)
        known: dict[str, Metric] = {
            "bleu": self._bleu,
            "chrf": Chrf(options.chrf_beta, options.chrf_word_order, options.lowercase),
            "ter": Ter(options.ter_case_sensitive, options.ter_normalized, options.ter_asian),
            "chrf++": Chrf(options.chrf_beta, 2, options.lowercase),
        }
        names = _metric_names(options.metrics or METRICS, [*known, "comet"])
        self._metrics = [known[name] for name in names if name in known]
        # COMET's column stands where -m names it, and otherwise last.
        self._comet_column = names.index("comet") if "comet" in names else len(names)
        self.comet = _open_comet(options) if "comet" in names or options.comet is not None else None
        if options.comet_precision and not self.comet:
            raise UsageError("--comet-precision is a setting of COMET; add comet to --metrics")

    @property
    def can_score_without_reference(self) -> bool:
        """Is COMET asked for, and no other metric named? Its model may still need a reference."""
        return bool(self.comet) and not (self.options.metrics and self._metrics)

    def check_inputs(self, has_references: bool, has_source: bool) -> None:
        """Stop if the options need a text that will not be given."""
        if self._glossary and not has_source:
            raise UsageError("--glossary needs the text in which to find the terms; add --source")
        if self.comet and not has_source:
            raise UsageError("COMET reads the source text too; add --source")
        if has_references:
            return
        if not self.can_score_without_reference:
            raise UsageError(
                "BLEU, chrF and TER need a reference; without one, use only a reference-free --comet model"
            )
        if self.options.resegment:
            raise UsageError("--resegment cuts the text into the lines of a reference; give one")

    def evaluate(
        self,
        outputs: Sequence[Named],
        references: Sequence[Named],
        source: Named | None = None,
        *,
        resampling: Resampling | None = None,
        seen: Sequence[Source] = (),
        on_progress: Callable[[float, str], None] = lambda fraction, status: None,
    ) -> Evaluation:
        """Score each output against all the references. `on_progress` follows COMET, and then the search in `seen`."""
        self.check_inputs(bool(references), bool(source))
        options = self.options
        sources = [source] if source else []
        reference = [*references, *outputs][0]  # without a reference, the first system shows the target language
        if references:
            texts.check_lengths(reference, sources)
        bleu = self._bleu_for(reference)
        metrics = [bleu if metric is self._bleu else metric for metric in self._metrics] if references else []
        if options.resegment:
            from mtkit.evaluation.resegment import resegment

            outputs = [resegment(output, reference) for output in outputs]
        comet = None
        if self.comet and source:
            from mtkit.evaluation.comet import Comet

            texts.check_lengths(source, outputs)
            self.comet.on_progress = on_progress
            comet = Comet(self.comet, source.lines)
            metrics.insert(self._comet_column, comet)
        systems = score_systems(outputs, references, metrics, resampling)
        if options.wrong_language and self._language:
            _add_wrong_language(systems, self._language)
        if source:
            _add_kept(systems, source)
        if source and self._glossary:
            self._glossary.check_direction(list(zip(source.lines, reference.lines, strict=True)))
            for system in systems:
                used = [used for terms in map(self._glossary.check, source.lines, system.lines) for _, used in terms]
                system.kept["terms"] = sum(used), len(used)
        overlap = _find_seen([*references, *sources], seen, on_progress) if seen else None

        scored_against = [*references, *sources] if comet else references
        warnings = list(texts.processing_warnings([*scored_against, *outputs], bleu.tokenize))
        warnings += texts.empty_line_warnings(scored_against, outputs)
        warnings += texts.composition_warnings([*references, *outputs])
        if bleu in metrics:
            warnings += bleu_warnings(systems, references)
            if not options.tokenize:
                warnings += texts.tokenizer_warnings(reference, bleu.tokenize)
        if comet:
            warnings += comet.warnings()
            if references and metrics == [comet] and not comet.model.info.uses_reference:
                warnings += _unused_reference_warnings(references, comet.model.name)
        has_ter = "ter" in systems[0].results
        notes = [TER_NOTE] if has_ter and not options.ter_asian and texts.is_unspaced(reference.lines) else []
        return Evaluation(systems, overlap, warnings, notes)

    def _bleu_for(self, reference: Named) -> Bleu:
        """With neither a language nor a tokeniser, the script of the reference chooses the tokeniser."""
        if self._bleu not in self._metrics or self._language or self.options.tokenize:
            return self._bleu
        language = texts.language_of_script(reference.lines)
        return Bleu(language, None, self.options.lowercase) if language else self._bleu


def _target_language(name: str | None) -> str | None:
    # sacreBLEU takes a language pair here, and en-zh would otherwise be read as a variety of English.
    if name and (pair := re.fullmatch(r"\w{2,3}-([a-z]{2})", name)) and known_code(pair[1]):
        import langcodes

        if not langcodes.tag_is_valid(name):
            raise UsageError(f"--lang takes the target language alone; write --lang {pair[1]}")
    return language_code(name) if name else None


def _metric_names(lists: Sequence[str], known: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in ",".join(lists).lower().split(",")))
    for name in names:
        if name not in known:
            raise UsageError(f"unknown metric {name!r}; choose from {', '.join(known)}")
    if "chrf" in names and "chrf++" in names:
        raise UsageError("chrf and chrf++ are two settings of one metric; run once for each")
    return names


def _open_comet(options: ScoreOptions) -> "CometModel":
    from mtkit.external.comet.model import DEFAULT_MODEL, PRECISIONS, CometModel

    name = DEFAULT_MODEL if options.comet is None else os.fspath(options.comet)
    return CometModel(name, options.comet_precision or PRECISIONS[0])


def _unused_reference_warnings(references: Sequence[Named], model: str) -> Iterator[str]:
    for reference in references:
        advice = "; to score every file as a system, add --no-reference" if host.is_command_line() else ""
        yield f"{model} is reference-free, so the reference {reference.name} was not used{advice}"


def _add_wrong_language(systems: list[System], language: str) -> None:
    from mtkit.evaluation.language import wrong_language

    for system in systems:
        system.wrong_language = wrong_language(system.lines, language)
        if system.wrong_language is None:
            raise UsageError(f"the built-in identifier does not know {language}; drop --wrong-language")


def _add_kept(systems: list[System], source: Named) -> None:
    from mtkit.text.spans import REASONS, kept_counts

    for system in systems:
        lines = list(map(kept_counts, source.lines, system.lines))
        for kind in REASONS:
            system.kept[f"{kind}s"] = sum(line[kind].kept for line in lines), sum(line[kind].total for line in lines)


def _find_seen(
    test_set: list[Named], corpora: Sequence[Source], on_progress: Callable[[float, str], None]
) -> np.ndarray:
    size = sum(corpus.size or 0 for corpus in corpora)

    def progress(records: int) -> None:
        position = sum(corpus.position for corpus in corpora)
        on_progress(min(1.0, position / size) if size else 0.0, f"{records:,} read")

    return find_seen([text.lines for text in test_set], corpora, progress)
