from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.commands.models import Device, Precision
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.filters.pairs.ranking import WINDOW, CorpusScorer, Selection, prepare_filter
from mtkit.filters.pairs.rescoring import DOUBT
from mtkit.inference.options import RuntimeOptions
from mtkit.recipes.pair_scoring import open_scorer
from mtkit.streams.files import check_outputs


def pair_filter(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="From pair-train; a translation or embedding model; comet:NAME; a Bicleaner pack; hardrules:fr-en.",
        ),
    ],
    files: o.Input = None,
    threshold: Annotated[
        float | None, Option(metavar="SCORE", help="Minimum score. Each scorer has its own default.")
    ] = None,
    share: Annotated[float | None, Option(metavar="R", help="Keep the best share of the pairs, such as 0.6.")] = None,
    words: Annotated[
        int | None, Option(metavar="N", min=0, help="Keep the best pairs, up to N words of target text.")
    ] = None,
    scores: Annotated[bool, Option("--scores", help="Append each pair's score, and drop nothing.")] = False,
    source_language: Annotated[
        str | None, Option("--from", metavar="LANG", help="The language of column 1, for a translation model.")
    ] = None,
    target_language: Annotated[
        str | None, Option("--to", metavar="LANG", help="The language of column 2, for a translation model.")
    ] = None,
    reverse: Annotated[
        str | None, Option(metavar="MODEL", help="A second translation model, for the opposite direction.")
    ] = None,
    doubt: Annotated[
        str | None,
        Option(
            metavar="LOW,HIGH",
            help=f"After pair-train --with: score again the pairs in this range; by default {DOUBT[0]},{DOUBT[1]}.",
        ),
    ] = None,
    with_models: Annotated[
        list[str] | None, Option("--with", metavar="MODEL", help="Where a model of pair-train --with is now.")
    ] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    hardrules: Annotated[bool, Option(help="Let Bicleaner apply its hard rules before its classifier.")] = True,
    langid: Annotated[
        Path | None, Option(metavar="FILE", help="fastText's lid.176 model, for Bicleaner's rule on languages.")
    ] = None,
    output: o.Output = None,
    report: o.ReportFile = None,
    rejects: o.Rejects = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: o.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Keep the pairs that are translations, in their order.

    \b
    Examples:
      mtkit pair-filter fr-en.pairs crawl.tsv > kept.tsv
      mtkit pair-filter fr-en.pairs crawl.tsv --words 5000000 > best.tsv
    """
    source = o.open_source(files, encoding, columns, shard)
    choice = Selection(threshold, share, words, scores)
    if scores and (rejects or len(output or ()) > 1):
        raise UsageError("--scores drops nothing and adds a column, so it takes neither --rejects nor a second -o")
    models = [name for name in (model, reverse, *(with_models or ())) if name]
    read = [*models, *(file for name in models for file in Path(name).glob("*")), langid]
    check_outputs([*(output or ["-"]), rejects, report], [*source.files, *read])  # scoring may come before writing
    scorer = open_scorer(
        model,
        source=source_language,
        target=target_language,
        reverse=reverse,
        with_models=with_models or (),
        doubt=None if doubt is None else _score_range(doubt),
        hardrules=hardrules,
        langid=langid,
        runtime=RuntimeOptions(device, precision, jobs),
    )
    if isinstance(scorer, CorpusScorer):
        source = o.open_source(files, encoding, columns, shard, WINDOW)
    with ExitStack() as stack:
        workers = stack.enter_context(o.workers(jobs, cluster))
        with Bar("pair-filter", source.size, enabled=not quiet) as bar:
            step, again = stack.enter_context(
                prepare_filter(scorer, source, choice, workers, lambda: bar.update(source.position, "scoring"))
            )
        if again is not source:  # the scores are known, so little work is left
            workers = jobs
        o.stream("pair-filter", step, again, output, report=report, rejects=rejects, jobs=workers, quiet=quiet)


def _score_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise UsageError(f"--doubt takes two scores, such as 0.01,0.9, not {text!r}") from None
    return low, high
