import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.recipes.project import gather as library
from mtkit.streams.files import check_outputs


def gather(
    paths: Annotated[list[Path], Argument(metavar="PATH ...", help="Files, and folders of them.")],
    langs: Annotated[str, Option(metavar="fr,en", help="The source and the target, or one language alone.")],
    file_column: Annotated[bool, Option("--file-column", help="Add the name of each pair's file as column 3.")] = False,
    output: o.Output = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    quiet: o.Quiet = False,
) -> None:
    """Join corpora into one stream: TSV files, sides such as a.fr and a.en, and any format that `convert` reads.

    Extra columns and hidden files are ignored. A file that is not a corpus in these languages is
    skipped and named.

    \b
    Example:
      mtkit gather memories/ crawl.tsv.gz news.fr news.en --langs fr,en -o corpus.tsv
    """
    languages = [name.strip() for name in langs.split(",")]
    corpora = library.find_corpora(paths, languages)
    check_outputs([*(output or ["-"]), report], [file for corpus in corpora for file in corpus])
    with Bar("gather", enabled=not quiet and bool(output or not sys.stdout.isatty())) as bar:
        result = library.gather(
            corpora,
            languages,
            output or (),
            encoding=encoding,
            columns=columns,
            file_column=file_column,
            progress=lambda so_far: bar.update(0, f"{so_far.read:,} read"),
        )
    o.conclude("gather", result, report, quiet)
