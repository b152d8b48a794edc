"""`translate_file`."""

from mtkit.api.feedback import OnProgress, log_report
from mtkit.api.translation import load
from mtkit.arguments import type_checked
from mtkit.inference.options import SearchOptions
from mtkit.inference.translator import Translator
from mtkit.recipes.documents import translate_files
from mtkit.streams import Report
from mtkit.streams.files import FilePath


@type_checked
def translate_file(
    model: FilePath | Translator,
    input: FilePath,
    output: FilePath,
    *,
    source: str | None = None,
    target: str | None = None,
    beam: int | None = None,
    encoding: str | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    """Translate a PO, XLIFF, SRT, WebVTT, HTML, Markdown or DOCX file into its own format, or a folder into a folder.

    `model` is what `load` takes, or what it returns.
    """
    if not isinstance(model, Translator):
        model = load(model, source, target)
    elif source or target:
        model = model.with_direction(source, target)
    options = SearchOptions(beam=model.default_beam if beam is None else beam)
    return log_report(translate_files(model, input, output, options, encoding=encoding, on_progress=on_progress))
