"""What a file's suffix says about its content."""

import re
from pathlib import Path

from mtkit.errors import UsageError

COMPRESSED = (".gz", ".xz", ".bz2", ".zst")
FORMAT_SUFFIXES = {
    "tmx": ".tmx",
    "tbx": ".tbx",
    "xliff": ".xlf .xliff .sdlxliff .mqxliff .mxliff",
    "po": ".po .pot",
    "mo": ".mo .gmo",
    "sgml": ".sgm .sgml",
    "xml": ".xml",
    "csv": ".csv",
    "xlsx": ".xlsx .xlsm",
    "jsonl": ".jsonl .ndjson .json",
    "parquet": ".parquet",
    "srt": ".srt",
    "vtt": ".vtt",
    "html": ".html .htm .xhtml",
    "markdown": ".md .markdown",
    "docx": ".docx",
    "pdf": ".pdf",
}
TRANSLATED_FORMATS = ("po", "xliff", "srt", "vtt", "html", "markdown", "docx")  # `mtkit translate` writes them back
PROSE_FORMATS = ("html", "markdown", "docx", "pdf")  # `mtkit segment` and `mtkit align` read their paragraphs
TEXT_MARKUP = ("html", "markdown")  # these are lines of text too
WRITTEN_FORMATS = ("tsv", "tmx", "csv", "jsonl", "parquet")  # by `mtkit convert`
_UNSUPPORTED = ".xls .ods .doc .odt .arrow .zip .tar .tgz .7z .lz4 .lzma .zstd .gzip"


def named_format(file: str) -> str | None:
    """The format that a file's suffix names, ignoring any compression suffix."""
    suffix = _suffix(file)
    return next((name for name, suffixes in FORMAT_SUFFIXES.items() if suffix in suffixes.split()), None)


def check_output_suffix(file: str) -> None:
    """Refuse to write plain records to a file with the suffix of another format."""
    kind, suffix = named_format(file), _suffix(file)
    if kind in TEXT_MARKUP or (not kind and suffix not in (*_UNSUPPORTED.split(), *COMPRESSED)):
        return
    name = re.sub(r"^(\.part-[0-9a-f]{8}-)+", "", Path(file).name)  # show a draft's final name
    remedy = "name it .tsv or .txt"
    if kind in WRITTEN_FORMATS:
        remedy += f", and then convert it to {kind.upper()} with `mtkit convert`"
    elif not kind:
        remedy += f", adding one of {', '.join(COMPRESSED)} for compression"
    raise UsageError(f"cannot write {name}: this command writes lines of text, not the {suffix} format; {remedy}")


def _suffix(file: str) -> str:
    return Path(Path(file).stem if file.endswith(COMPRESSED) else file).suffix.lower()
