"""Export a model for use without mtkit. Each format has a module with a `write` function."""

from importlib import import_module
from pathlib import Path

from mtkit.errors import UsageError
from mtkit.recipes.exporting import destination
from mtkit.recipes.exporting.model import ExportableModel

FORMATS = ("ctranslate2", "argos", "transformers")


def export(
    model: str, format: str, output: Path, source: str | None = None, target: str | None = None, neural: bool = False
) -> list[str]:
    """Write one direction of the model to `output`, and return the source and the target language."""
    if format not in FORMATS:
        raise UsageError(f"there is no export format {format!r}; choose from {', '.join(FORMATS)}")
    is_archive = format == "argos"
    destination.check(output, is_archive)
    exportable = ExportableModel.open(model, source, target, neural)
    if exportable.folder.path.resolve() in output.resolve().parent.parents:
        raise UsageError(f"cannot write {output}: it is among the model's own files; choose another path")
    with destination.writing(output, is_archive) as folder:
        import_module(f"{__name__}.{format}").write(exportable, folder)
    return list(exportable.languages)
