"""`export`."""

import os
from pathlib import Path

from mtkit.arguments import type_checked
from mtkit.recipes import exporting
from mtkit.streams.files import FilePath


@type_checked
def export(
    model: FilePath,
    *,
    format: str,
    output: FilePath,
    source: str | None = None,
    target: str | None = None,
    neural: bool = False,
) -> Path:
    """Export a model for use without mtkit, and return the path of the export.

    `format` is "ctranslate2", "argos" or "transformers". A multilingual model may need its languages. With `neural`,
    the neural model is exported alone even if a phrase-based one makes it better.
    """
    exporting.export(os.fspath(model), format, Path(output), source, target, neural)
    return Path(output)
