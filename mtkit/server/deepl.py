"""DeepL's API for text, documents, languages and usage."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.responses import Response

from mtkit.documents.strings import WrappedText, XmlFragment, open_html
from mtkit.server.documents import start_translation
from mtkit.server.endpoints import Api, Call, NoParameters
from mtkit.server.errors import HttpError
from mtkit.server.files import StoredFile
from mtkit.server.languages import base_language, language_name
from mtkit.server.parameters import Upload
from mtkit.server.security import is_same_secret
from mtkit.server.service import Order, Service
from mtkit.server.texts import OpenAdapter, translate_texts

NO_LIMIT = 10**12  # as DeepL reports an account without one
STATUS_WAIT_SECONDS = 3  # DeepL's clients sleep for 5 s if a document is not done at once

# DeepL's clients refuse these languages as targets unless a variety is named.
_VARIETIES = {"en": ("en-GB", "en-US"), "pt": ("pt-BR", "pt-PT")}

api = Api("DeepL")

Tags = Annotated[list[str], Meta(description="Names of XML elements, as a list or with commas between them.")]


class Common(Struct, kw_only=True):
    target_lang: Annotated[str, Meta(description="A language code, such as `FR` or `EN-GB`.")]
    source_lang: Annotated[str, Meta(description="By default, it is detected.")] = ""
    glossary_id: str = ""
    glossary_ids: Annotated[list[str], Meta(description="An earlier glossary overrides a later one.")] = []
    formality: Annotated[str, Meta(description="No model has it, so `more` and `less` are refused.")] = "default"

    def order(self, service: Service) -> Order:
        if self.formality in ("more", "less"):
            raise HttpError(400, f"`formality` is not supported; leave it out, or use prefer_{self.formality}")
        identifiers = dict.fromkeys(_separated([self.glossary_id, *self.glossary_ids]))
        return Order(
            self.source_lang, self.target_lang, service.options, tuple(map(service.glossaries.get, identifiers))
        )


class TextRequest(Common, kw_only=True):
    text: list[str]
    tag_handling: Literal["", "html", "xml"] = ""
    split_sentences: Annotated[
        Literal["0", "1", "nonewlines"] | int,
        Meta(description="0: a line is one sentence. nonewlines: a sentence may go on over a line break."),
    ] = "1"
    ignore_tags: Tags = []
    splitting_tags: Tags = []
    non_splitting_tags: Tags = []

    def adapter(self) -> OpenAdapter | None:
        ignored, splitting = _separated(self.ignore_tags), _separated(self.splitting_tags)
        if self.tag_handling == "xml":
            return lambda text, _: XmlFragment(text, ignored, splitting, _separated(self.non_splitting_tags))
        if self.tag_handling == "html":
            return lambda text, direction: open_html(text, direction, ignored)
        return (lambda text, _: WrappedText(text)) if self.split_sentences == "nonewlines" else None


class TextTranslation(Struct):
    detected_source_language: str
    text: str
    billed_characters: int


class TextResult(Struct):
    translations: list[TextTranslation]


@api.route("GET", "/v2/translate")  # DeepL has given this up, but older plug-ins use it
@api.route("POST", "/v2/translate")
async def translate_text(call: Call, parameters: TextRequest) -> TextResult:
    """Translate plain text, HTML or XML."""
    order = parameters.order(call.service)
    if parameters.split_sentences in ("0", 0):
        order = replace(order, options=replace(order.options, split=False))
    found = await translate_texts(call.service, parameters.text, order, parameters.adapter())
    return TextResult(
        [
            TextTranslation(base_language(one.source.language).upper(), one.versions[0], len(text))
            for text, one in zip(parameters.text, found, strict=True)
        ]
    )


class LanguagesRequest(Struct):
    type: Literal["source", "target"] = "source"


class DeepLLanguage(Struct):
    language: str
    name: str
    supports_formality: bool


@api.route("GET", "/v2/languages")
@api.route("POST", "/v2/languages")
async def list_languages(call: Call, parameters: LanguagesRequest) -> list[DeepLLanguage]:
    """List the source or the target languages."""
    registry = call.service.registry
    if parameters.type == "source":
        tags = set(map(base_language, registry.sources))
    else:
        tags = {variety for tag in registry.targets for variety in (tag, *_VARIETIES.get(tag, ()))}
    return [DeepLLanguage(tag.upper(), language_name(tag), supports_formality=False) for tag in sorted(tags)]


class Usage(Struct):
    character_count: int
    character_limit: int


@api.route("GET", "/v2/usage")
@api.route("POST", "/v2/usage")
async def usage(call: Call, parameters: NoParameters) -> Usage:
    """Count the characters translated since the server started. There is no quota."""
    return Usage(call.service.characters, NO_LIMIT)


class DocumentRequest(Common, kw_only=True):
    file: Upload
    filename: Annotated[str, Meta(description="In place of the uploaded file's own name.")] = ""
    output_format: Annotated[str, Meta(description="Only the file's own format is possible.")] = ""
    encoding: Annotated[str, Meta(description="Of a file that is not UTF-8, such as `cp1252`.")] = ""


class DocumentHandle(Struct):
    document_id: str
    document_key: str


@api.route("POST", "/v2/document", is_large=True)
async def upload_document(call: Call, parameters: DocumentRequest) -> DocumentHandle:
    """Upload a file, and begin to translate it."""
    service = call.service
    file = await start_translation(
        service,
        parameters.file,
        parameters.order(service),
        name=parameters.filename or None,
        encoding=parameters.encoding or None,
        output_format=parameters.output_format or None,
    )
    file.key = secrets.token_hex(32).upper()
    return DocumentHandle(file.id, file.key)


class DocumentStatus(Struct, omit_defaults=True):
    document_id: str
    status: Literal["translating", "done", "error"]
    billed_characters: int | None = None
    error_message: str | None = None
    warnings: list[str] = []


@api.route("POST", "/v2/document/{document_id}", while_stopping=True)
async def document_status(call: Call, parameters: DocumentHandle) -> DocumentStatus:
    """Tell whether a file is translated. The answer waits up to three seconds for that."""
    file = _document(call.service, parameters)
    with suppress(TimeoutError):
        await asyncio.wait_for(file.finished.wait(), STATUS_WAIT_SECONDS)
    if not file.finished.is_set():
        return DocumentStatus(file.id, "translating")
    if file.error:
        call.service.files.remove(file)
        return DocumentStatus(file.id, "error", error_message=file.error.message)
    return DocumentStatus(file.id, "done", file.characters, warnings=file.warnings)


@api.route("POST", "/v2/document/{document_id}/result", while_stopping=True, media_type="application/octet-stream")
async def download_document(call: Call, parameters: DocumentHandle) -> Response:
    """Fetch a translated file, which is then deleted."""
    file = _document(call.service, parameters)
    if not file.finished.is_set():
        raise HttpError(503, "the file is still being translated")
    if file.error:
        raise HttpError(file.error.status, file.error.message)
    return call.service.files.download(file)


def _document(service: Service, handle: DocumentHandle) -> StoredFile:
    file = service.files.get(handle.document_id)
    if not file.key or not is_same_secret(handle.document_key, file.key):
        raise HttpError(404, "there is no file with this ID and key")
    return file


def _separated(values: Sequence[str]) -> list[str]:
    """A form has commas where JSON has a list."""
    return [part.strip() for value in values for part in value.split(",") if part.strip()]
