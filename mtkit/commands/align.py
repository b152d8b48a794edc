from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import UsageError


def align(
    words: Annotated[
        list[str],
        Argument(
            metavar="LANG LANG DOC DOC", help="Two languages, then two files or two folders: sentences, or documents."
        ),
    ],
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Use the dictionary of a pair-train model, instead of learning one.")
    ] = None,
    threshold: Annotated[float, Option(metavar="SCORE", help="Drop pairs of lower confidence.")] = 0.0,
    gaps: Annotated[bool, Option("--gaps", help="Also write unaligned sentences, with the other side empty.")] = False,
    places: Annotated[bool, Option("--places", help="Append each side's file and line numbers.")] = False,
    output: o.Output = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    jobs: o.IgnoredJobs = None,  # one core is enough
    shard: Annotated[str | None, o.no_shard("a sentence's translation may be in another shard")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Align the sentences of a document and its translation, as source TAB target TAB confidence.

    \b
    Examples:
      mtkit align fr en report.fr report.en > pairs.tsv
      mtkit align fr en french/ english/ --threshold 0.8 > pairs.tsv
    """
    from mtkit.filters.align.documents import align_documents

    languages, documents = o.languages_and_files(words, 2, 2)
    if len(documents) != 2:
        raise UsageError(f"give two documents or two folders after the languages, not {len(documents)}")
    with Bar("align", 1, enabled=not quiet) as bar:
        result = align_documents(
            languages,
            documents[0],
            documents[1],
            output or (),
            model=model,
            threshold=threshold,
            gaps=gaps,
            places=places,
            encoding=encoding,
            also_written=[report],
            progress=lambda done, rounds: bar.update(done / rounds, f"round {done + 1}"),
        )
    o.conclude("align", result, report, quiet)
