"""The part of `mtkit translate` that writes a document in its own format, or a folder of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mtkit.commands import options as o
from mtkit.display.progress import Bar, print_message
from mtkit.errors import UsageError
from mtkit.inference.options import SearchOptions, reported_options
from mtkit.inference.translator import Translator
from mtkit.streams.suffixes import TEXT_MARKUP, TRANSLATED_FORMATS, named_format


def is_document_job(files: Sequence[str] | None, output: Sequence[str] | None) -> bool:
    """HTML and Markdown are also lines of text, and are read so unless `-o` names a document."""
    documents = [file for file in files or () if Path(file).is_dir() or named_format(file) in TRANSLATED_FORMATS]
    if not documents:
        return False
    is_text = all(named_format(file) in TEXT_MARKUP and not Path(file).is_dir() for file in documents)
    if is_text and not any(map(named_format, output or ())):
        advice = f"to keep its markup, add -o with a name that ends in {Path(documents[0]).suffix}"
        print_message("translate", [f"warning: {documents[0]} is translated as plain lines; {advice}"])
        return False
    if len(files or ()) > 1:
        raise UsageError("name one document, or one folder of them")
    if not output or output[0] == "-":
        raise UsageError(f"{documents[0]} needs -o, to name a file or folder of the same kind for its translation")
    return True


def run(
    translator: Translator,
    search: SearchOptions,
    input: str,
    output: str,
    *,
    line_options: Mapping[str, object],
    settings: Mapping[str, object],
    encoding: str | None,
    report: Path | None,
    quiet: bool,
) -> None:
    """`line_options` are the values of the options that apply only to lines of text. `settings` go in the report."""
    from mtkit.recipes.documents import translate_files

    for option, value in line_options.items():
        if value:
            raise UsageError(f"{option} is for lines of text, not for documents; leave it out")
    with Bar("translate", 1, enabled=not quiet) as bar:
        result = translate_files(
            translator, input, output, search, encoding=encoding, also_written=[report], on_progress=bar.update
        )
    result.settings |= {"model": translator.name, **reported_options(search, translator.options), **settings}
    o.conclude("translate", result, report, quiet)
