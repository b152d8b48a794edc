"""Translate an uploaded file into a file of the same format."""

import re
import shutil
from functools import partial
from pathlib import Path, PurePosixPath

from starlette.datastructures import UploadFile

from mtkit.documents.files import TextFile
from mtkit.documents.languages import Direction
from mtkit.documents.opening import open_document
from mtkit.documents.tagging import Translate, Translation
from mtkit.errors import MtkitError
from mtkit.formats.document import Choices
from mtkit.formats.reading import opened
from mtkit.recipes.documents import translate_with
from mtkit.server.errors import HttpError
from mtkit.server.files import StoredFile
from mtkit.server.registry import Route
from mtkit.server.service import Order, Service
from mtkit.server.texts import readable_text
from mtkit.streams.suffixes import FORMAT_SUFFIXES, TRANSLATED_FORMATS, named_format

TEXT_SUFFIX = ".txt"
SUFFIXES = [TEXT_SUFFIX, *(suffix for kind in TRANSLATED_FORMATS for suffix in FORMAT_SUFFIXES[kind].split())]
MAX_NAME_LENGTH = 100  # characters before the suffix


async def start_translation(
    service: Service,
    upload: object,
    order: Order,
    *,
    name: str | None = None,
    encoding: str | None = None,
    output_format: str | None = None,
) -> StoredFile:
    """Store the file and begin to translate it. Unknown languages and formats are refused at once."""
    if not isinstance(upload, UploadFile):
        raise HttpError(400, "`file` must be a file with a name, sent as multipart/form-data")
    if upload.file.tell():  # the parser rewinds a file only when it has seen its end
        raise HttpError(400, "the multipart body is cut short")
    path = PurePosixPath(re.sub(r"[\0-\x1f\x7f]", "", name or upload.filename or "").replace("\\", "/"))
    suffix, stem = path.suffix.lower(), path.stem[:MAX_NAME_LENGTH]
    if suffix not in SUFFIXES:
        raise HttpError(400, f"this kind of file cannot be translated; its name must end in {', '.join(SUFFIXES)}")
    new_suffix = ".po" if suffix == ".pot" else suffix  # a translated template is a catalogue
    if output_format and _format_of(f".{output_format.lower()}") != _format_of(suffix):
        raise HttpError(
            400, f"a file is translated into its own format, which is {new_suffix[1:]}; drop `output_format`"
        )
    source = service.registry.sources_for(order.target)[0] if order.detects else order.source
    target = service.registry.route(source, order.target).target
    file = service.files.add()
    file.download_name = f"{stem}.{target}{new_suffix}"
    original = file.folder / f"upload{suffix}"
    try:
        await service.in_thread(partial(_save, upload, original))
    except BaseException:
        service.files.remove(file)
        raise

    async def translate() -> None:
        try:
            await _translate(service, file, original, order, encoding)
        except MtkitError as error:
            raise type(error)(error.args[0].replace(str(original), stem + suffix)) from None
        finally:
            original.unlink(missing_ok=True)

    service.files.start(file, translate)
    return file


async def _translate(service: Service, file: StoredFile, original: Path, order: Order, encoding: str | None) -> None:
    async with service.files.turns:
        source = order.source
        if order.detects:
            source = await _detect(service, original, order, encoding)
        route = service.registry.route(source, order.target)
        await service.with_translate(partial(_write, file, original, route, encoding), route, order)
    service.characters += file.characters


async def _detect(service: Service, original: Path, order: Order, encoding: str | None) -> str:
    sample = await service.in_thread(partial(_sample, original, encoding))
    (found,) = await service.detect([sample], order)
    if found.is_foreign:
        raise HttpError(
            400,
            "the file seems to be in a language that no model translates into the target; "
            "to translate it anyway, name its source language",
        )
    return found.language


def _format_of(suffix: str) -> str:
    return named_format(f"file{suffix}") or suffix


def _save(upload: UploadFile, path: Path) -> None:
    with path.open("wb") as copy:
        shutil.copyfileobj(upload.file, copy)


def _sample(original: Path, encoding: str | None) -> str:
    kind = named_format(original.name)
    with opened(str(original), kind, Choices(encoding=encoding)) as document:
        return readable_text(open_document(document, kind, Direction())) if kind else TextFile.read(document).text


def _write(file: StoredFile, original: Path, route: Route, encoding: str | None, translate: Translate) -> None:
    def counted(texts: list[str]) -> list[Translation]:
        file.characters += sum(map(len, texts))
        return [Translation(one) if isinstance(one, str) else one for one in translate(texts)]

    if original.suffix != TEXT_SUFFIX:
        report = translate_with(
            counted, original, file.result, Direction(route.source, route.target), encoding=encoding
        )
        if file.is_removed:  # its client left during the writing, which has made the folder again
            shutil.rmtree(file.folder, ignore_errors=True)
        file.warnings = [warning.replace(str(original), "the file") for warning in report.warnings]
        return
    with opened(str(original), None, Choices(encoding=encoding)) as document:
        text = TextFile.read(document)
    lines = [line.rstrip("\r\n") for line in text.lines]
    translations = [translation.text for translation in counted(lines)]
    if failed := sum(bool(line.strip()) and not new for line, new in zip(lines, translations, strict=True)):
        file.warnings = [f"{failed:,} line(s) have no usable translation, and were left as they were"]
    rows = zip(text.lines, lines, translations, strict=True)
    file.result.write_bytes(text.encode("".join((new or line) + whole[len(line) :] for whole, line, new in rows)))
