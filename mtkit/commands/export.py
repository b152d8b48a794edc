from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.display.progress import print_message


def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A model folder, hf:ORG/NAME, or a Transformers folder.")],
    format: Annotated[str, Option("--format", metavar="NAME", help="ctranslate2, argos or transformers.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="The folder to write; for argos, a .argosmodel file.")
    ],
    source: m.From = None,
    target: m.To = None,
    neural: Annotated[
        bool, Option("--neural", help="Export the neural model alone, even if a phrase-based one makes it better.")
    ] = False,
    quiet: o.Quiet = False,
) -> None:
    """Export a model for use without mtkit, together with a model card.

    The export translates in one direction. It replaces an earlier export at the same path, and nothing else.

    \b
    Examples:
      mtkit export model --format ctranslate2 -o fr-en
      mtkit export model --format argos -o fr-en.argosmodel
      mtkit export multilingual --format transformers --to de -o en-de
    """
    from mtkit.recipes import exporting

    languages = exporting.export(model, format, output, source, target, neural)
    if not quiet:
        print_message("export", [f"wrote {output} ({' to '.join(languages)}); its README.md says how to use it"])
