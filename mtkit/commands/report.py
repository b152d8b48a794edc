from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.display.progress import print_message
from mtkit.recipes.project.report import report_page
from mtkit.streams.files import check_outputs, write_text


def report(
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH ...", help="Model folders, --report files, and the --json of score and stream-eval."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The page to write.")],
    title: Annotated[str | None, Option(metavar="TEXT", help="The heading. By default, the folder's name.")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Put scores, latency, learning curves and filter counts on one self-contained HTML page.

    The --report files of one folder are shown as one pipeline, in the order given.

    \b
    Example:
      mtkit report scores.json model clean.json dedup.json -o report.html
    """
    check_outputs([output], [file for path in paths for file in (m.files_of(path) if path.is_dir() else [path])])
    write_text(output, report_page(paths, title or f"Report: {output.resolve().parent.name}"))
    if not quiet:
        print_message("report", f"wrote {output}")
