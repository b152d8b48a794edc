from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit import backends
from mtkit.commands import options as o
from mtkit.display.progress import print_message
from mtkit.recipes.project.start import RAW, start_project


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The project's folder. No file in it is replaced.")],
    langs: Annotated[str, Option(metavar="fr,en", help="The source and the target.")],
    backend: Annotated[
        str, Option(metavar="NAME", help="The training backend; see `mtkit backend list`.")
    ] = backends.AUTO,
    quiet: o.Quiet = False,
) -> None:
    """Write a Makefile that filters, trains, back-translates, fine-tunes, scores and reports.

    \b
    Example:
      mtkit init health --langs fr,en
      cp crawl.tsv health/raw/general; cp memory.tmx health/raw/domain; make -C health -j 4
    """
    start_project(folder, [name.strip() for name in langs.split(",")], backend)
    if not quiet:
        folders = [f"  {f'raw/{name}/':<14}{what}" for name, what in RAW.items()]
        print_message("init", [f"in {folder}, put or link your files, review config.mk, and run make", *folders])
