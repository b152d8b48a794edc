"""LibreTranslate's API."""

from dataclasses import replace
from typing import Annotated, Literal
from urllib.parse import quote

from msgspec import UNSET, Meta, Struct, UnsetType
from starlette.responses import Response

from mtkit.documents.strings import open_html
from mtkit.server.detection import Detection
from mtkit.server.documents import SUFFIXES, start_translation
from mtkit.server.endpoints import Api, Call, NoParameters
from mtkit.server.errors import HttpError
from mtkit.server.languages import language_name
from mtkit.server.parameters import Upload
from mtkit.server.service import AUTO, Order
from mtkit.server.texts import translate_texts

MAX_ALTERNATIVES = 10

api = Api("LibreTranslate")

Source = Annotated[str, Meta(description="A language code, or `auto` to detect it.")]
Target = Annotated[str, Meta(description="A language code.")]
ApiKey = Annotated[str, Meta(description="Needed if the server has API keys, unless the header has one.")]


class TranslateRequest(Struct):
    q: Annotated[str | list[str], Meta(description="A text, or a list of texts.")]
    target: Target
    source: Source = AUTO
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, Meta(ge=0, le=MAX_ALTERNATIVES, description="Further translations of plain text.")] = 0
    api_key: ApiKey = ""


class DetectedLanguage(Struct):
    language: str
    confidence: Annotated[float, Meta(description="From 0 to 100.")]

    @classmethod
    def of(cls, detection: Detection) -> "DetectedLanguage":
        return cls(detection.language, round(100 * detection.confidence, 1))


class TranslateResult(Struct, rename="camel"):
    translated_text: str | list[str]
    detected_language: DetectedLanguage | list[DetectedLanguage] | UnsetType = UNSET
    alternatives: list[str | list[str]] | UnsetType = UNSET


@api.route("POST", "/translate")
async def translate(call: Call, parameters: TranslateRequest) -> TranslateResult:
    """Translate text or HTML. If `q` is a list, each value of the result is a list."""
    is_html = parameters.format == "html"
    options = call.service.options
    if parameters.alternatives and not is_html:
        options = replace(options, nbest=parameters.alternatives + 1)
    order = Order(parameters.source, parameters.target, options)
    is_list = isinstance(parameters.q, list)
    texts = parameters.q if isinstance(parameters.q, list) else [parameters.q]
    found = await translate_texts(call.service, texts, order, open_html if is_html else None)
    result = TranslateResult([one.versions[0] for one in found] if is_list else found[0].versions[0])
    if order.detects:
        detected = [DetectedLanguage.of(one.source) for one in found]
        result.detected_language = detected if is_list else detected[0]
    if parameters.alternatives:
        result.alternatives = [one.versions[1:] for one in found] if is_list else [*found[0].versions[1:]]
    return result


class DetectRequest(Struct):
    q: Annotated[str, Meta(description="A text.")]
    api_key: ApiKey = ""


@api.route("POST", "/detect")
async def detect(call: Call, parameters: DetectRequest) -> list[DetectedLanguage]:
    """Tell which of the loaded languages a text is in."""
    (found,) = await call.service.detector.detect([parameters.q], call.service.registry.languages)
    return [DetectedLanguage.of(found)]


class Language(Struct):
    code: str
    name: str
    targets: list[str]


@api.route("GET", "/languages", is_public=True)  # Weblate asks for this without its key
async def languages(call: Call, parameters: NoParameters) -> list[Language]:
    """List the languages, each with those that it can be translated into."""
    registry = call.service.registry
    return [Language(tag, language_name(tag), registry.reachable.get(tag, [])) for tag in registry.languages]


class FileRequest(Struct):
    file: Upload
    target: Target
    source: Source = AUTO
    encoding: Annotated[str, Meta(description="Of a file that is not UTF-8, such as `cp1252`.")] = ""
    api_key: ApiKey = ""


class FileResult(Struct, rename="camel", omit_defaults=True):
    translated_file_url: str
    warnings: list[str] = []


@api.route("POST", "/translate_file", is_large=True)
async def translate_file(call: Call, parameters: FileRequest) -> FileResult:
    """Translate a file, and give the address from which it can be fetched once."""
    service = call.service
    order = Order(parameters.source, parameters.target, service.options)
    file = await start_translation(service, parameters.file, order, encoding=parameters.encoding or None)
    try:
        await file.finished.wait()
        if file.error:
            raise file.error
    except BaseException:  # such as the cancellation when the client has gone
        service.files.remove(file)
        raise
    return FileResult(f"{call.request.base_url}download_file/{file.id}/{quote(file.download_name)}", file.warnings)


class DownloadRequest(Struct):
    id: str
    name: str


@api.route(
    "GET", "/download_file/{id}/{name}", is_public=True, while_stopping=True, media_type="application/octet-stream"
)
async def download_file(call: Call, parameters: DownloadRequest) -> Response:
    """Fetch a translated file, which is then deleted."""
    file = call.service.files.get(parameters.id)
    if file.key or not file.finished.is_set() or file.error:
        raise HttpError(404, "there is no such file")
    return call.service.files.download(file)


class LanguageChoice(Struct):
    code: str
    name: str


class DefaultLanguages(Struct):
    source: LanguageChoice
    target: LanguageChoice


class Settings(Struct, rename="camel", kw_only=True):
    key_required: bool
    api_keys: bool
    char_limit: int = -1  # the limit is in bytes
    frontend_timeout: int = 500  # milliseconds between typing and translating
    files_translation: bool = True
    suggestions: bool = False
    supported_files_format: list[str]
    language: DefaultLanguages


@api.route("GET", "/frontend/settings", is_public=True)
async def settings(call: Call, parameters: NoParameters) -> Settings:
    """Tell an application whether it needs a key, and which files it may send."""
    first, has_keys = next(call.service.registry.directions()), bool(call.access.keys)
    default = DefaultLanguages(*(LanguageChoice(tag, language_name(tag)) for tag in (first.source, first.target)))
    return Settings(key_required=has_keys, api_keys=has_keys, supported_files_format=SUFFIXES, language=default)


class Health(Struct):
    status: Literal["ok"]


@api.route("GET", "/health", is_public=True)
async def health(call: Call, parameters: NoParameters) -> Health:
    """Answer with 200 while the server takes work, and with 503 while it is stopping."""
    return Health("ok")
