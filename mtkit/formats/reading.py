"""Detect a file's format, and read its units as records."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from mtkit.errors import UsageError
from mtkit.formats.document import Choices, Document, Skip, Unit
from mtkit.streams import Report
from mtkit.streams.chunks import decompressed
from mtkit.streams.files import scratch
from mtkit.streams.suffixes import COMPRESSED, PROSE_FORMATS, named_format


class Format(NamedTuple):
    reader: str  # module and function, imported only when needed
    choices: str = "encoding"  # the fields of Choices that apply, besides the languages
    magic: bytes = b""  # first bytes of a binary format, which is read from an unpacked file


FORMATS = {
    "tmx": Format("tmx.read"),
    "tbx": Format("tbx.read"),
    "xliff": Format("xliff.read"),
    "po": Format("po.read"),
    "mo": Format("po.read_mo", "encoding", b"\xde\x12\x04\x95"),
    "sgml": Format("wmt.read_sgml", "encoding translation"),
    "xml": Format("wmt.read_xml", "encoding translation"),
    "csv": Format("csv_files.read", "encoding fields header delimiter"),
    "xlsx": Format("xlsx.read", "fields header sheet", b"PK\x03\x04"),
    "jsonl": Format("jsonl.read", "encoding fields header"),
    "parquet": Format("parquet.read", "fields", b"PAR1"),
    "srt": Format("subtitles.read"),
    "vtt": Format("paragraphs.read_vtt"),
    "html": Format("paragraphs.read_html"),
    "markdown": Format("paragraphs.read_markdown"),
    "docx": Format("paragraphs.read_docx", "", b"PK\x03\x04"),
    "pdf": Format("pdf.read", "", b"%PDF-"),
}
_ROOTS = {"tmx": "tmx", "xliff": "xliff", "dataset": "xml", "srcset": "sgml", "refset": "sgml", "tstset": "sgml"}
_ROOTS |= {"martif": "tbx", "tbx": "tbx"}


@contextmanager
def reading(
    files: Sequence[str], kind: str | None, choices: Choices, report: Report
) -> Iterator[tuple[Document, Iterator[list[str]]]]:
    """The document and its records; `report` counts what is read, dropped and repaired."""
    with ExitStack() as stack:
        documents = [stack.enter_context(opened(file, kind, choices)) for file in files]
        kinds = [kind or _detect_format(document) for document in documents]
        if len(files) > 1 and kinds != ["sgml", "sgml"]:
            raise UsageError("name one file at a time; only a source and a reference in WMT SGML go together")
        report.settings["from"] = kinds[0]
        _check_choices(kinds[0], choices)
        document = documents[0]
        document.repaired, document.notes = report.repaired, report.notes
        module, function = FORMATS[kinds[0]].reader.split(".")
        units = getattr(import_module(f"mtkit.formats.{module}"), function)(*documents)
        stack.callback(units.close)
        try:
            yield document, _records(units, report)
        except RecursionError:
            raise document.error("its markup is nested hundreds of levels deep, so it is refused") from None


def read_paragraphs(file: str, encoding: str | None = None) -> Iterator[str]:
    """Those of a file in one of PROSE_FORMATS. `encoding` applies only if the format is text."""
    is_text = "encoding" in FORMATS[str(named_format(file))].choices
    with reading([file], None, Choices(encoding=encoding if is_text else None), Report()) as (_, records):
        yield from (text for (text,) in records)


def _records(units: Iterator[Unit], report: Report) -> Iterator[list[str]]:
    for unit in units:
        report.read += 1
        if isinstance(unit, Skip):
            report.dropped[unit.value] += 1
            continue
        text = "".join(unit)
        try:
            text.encode()
        except UnicodeEncodeError:  # a lone surrogate, which JSON and XLIFF can encode
            report.dropped[Skip.INVALID_UNICODE.value] += 1
            continue
        if "\t" in text or "\n" in text or "\r" in text:
            cells = list(map(_one_line, unit))
            report.repaired["tab or line break"] += cells != unit
            unit = cells
        yield unit


def _one_line(cell: str) -> str:
    """Tabs and line ends, with the spaces around them, become one space. A CR within a line is text."""
    parts = cell.replace("\t", "\n").rstrip("\r").split("\n")
    if len(parts) == 1:
        return parts[0]
    return " ".join(filter(None, (part.strip(" \r") for part in parts)))


@contextmanager
def opened(file: str, kind: str | None, choices: Choices) -> Iterator[Document]:
    """Readers need to seek, so a pipe or a compressed binary format is first copied to a temporary file."""
    name = "standard input" if file == "-" else file
    if file != "-" and (Path(file).is_dir() or not Path(file).exists()):
        raise UsageError(f"{file} {'is a folder' if Path(file).is_dir() else 'does not exist'}; check the name")
    known = FORMATS.get(kind or named_format(file) or "")
    if file != "-" and Path(file).is_file() and not (file.endswith(COMPRESSED) and (not known or known.magic)):
        yield Document(name, Path(file), choices)
        return
    with scratch() as folder:
        with (
            (folder / "copy").open("wb") as copy,
            open(os.dup(0) if file == "-" else file, "rb") as raw,  # noqa: PTH123
            decompressed(raw, file) as data,
        ):
            shutil.copyfileobj(data, copy)
        yield Document(name, folder / "copy", choices)


def _detect_format(document: Document) -> str:
    """The format by suffix. For XML or an unknown suffix, by the first bytes or the root element."""
    kind = named_format(document.name)
    if kind not in (None, "xml", "tmx", "xliff"):
        return str(kind)
    head = document.head()
    for name, known in FORMATS.items():
        if known.magic and head.startswith(known.magic):
            return name
    if kind or head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \r\n").startswith(b"<"):
        from mtkit.formats.markup import root_name

        root = root_name(document)
        if root not in _ROOTS:
            raise document.error(f"is XML with the root <{root[:40]}>, not TMX, XLIFF or a WMT test set")
        return _ROOTS[root]
    raise UsageError(
        f"the format of {document.name} is not known; name it with --input-format ({', '.join(FORMATS)}), "
        "or, if it holds records, say what to write with --format"
    )


def _check_choices(kind: str, choices: Choices) -> None:
    for name in (field.name for field in fields(choices)):
        if getattr(choices, name) not in (None, ()) and name not in ["langs", *FORMATS[kind].choices.split()]:
            raise UsageError(f"--{name} does not apply to {kind.upper()}; leave it out")
    if kind in ("srt", "vtt", *PROSE_FORMATS) and len(choices.langs) > 1:
        raise UsageError(f"{kind.upper()} gives text in one language; name one with --langs, or none")
