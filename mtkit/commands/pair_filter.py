from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.filters.pairs.loading import load_scorer
from mtkit.filters.pairs.ranking import WINDOW, CorpusScorer, Selection, prepare_filter
from mtkit.streams.files import check_outputs


def pair_filter(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="From pair-train; a Bicleaner pack; hardrules:fr-en; or sentence embeddings as hf:ORG/NAME.",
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
    read = [model, *Path(model).glob("*"), langid]
    check_outputs([*(output or ["-"]), rejects, report], [*source.files, *read])  # scoring may come before writing
    scorer = load_scorer(model, hardrules=hardrules, langid=langid)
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
