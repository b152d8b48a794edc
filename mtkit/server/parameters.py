"""Read a request's parameters from its query string, and from a body of JSON, a form or a multipart upload."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct, inspect
from starlette.formparsers import MultiPartException
from starlette.requests import Request

from mtkit.server.errors import HttpError

MAX_FORM_FIELDS = 20_000  # above the limit of texts, which has a better message

Upload = Annotated[Any, Meta(extra_json_schema={"type": "string", "format": "binary"}, description="The file.")]
Parameters = TypeVar("Parameters", bound=Struct)


async def read_values(request: Request, *, has_file: bool) -> dict[str, Any]:
    """A name that is repeated in a form gives a list. The path overrides the body, and the body the query string."""
    values = _form(request.scope["query_string"])
    content_type = request.headers.get("content-type", "").lower()
    if content_type.startswith("multipart/form-data"):
        try:
            form = await request.form(max_files=int(has_file), max_fields=MAX_FORM_FIELDS)
        except MultiPartException as error:
            raise HttpError(400, f"the multipart body is not valid: {error.message}") from None
        values |= _grouped(form.multi_items())
    elif body := (await request.body()).removeprefix(b"\xef\xbb\xbf"):
        # `curl -d` calls every body a form, and no form starts with a brace.
        values |= _json(body) if "json" in content_type or body.lstrip().startswith(b"{") else _form(body)
    return values | request.path_params


def convert(values: dict[str, Any], kind: type[Parameters]) -> Parameters:
    """Unknown names are ignored, because clients send many options that only the original services have."""
    lists = _list_fields(kind)
    given = {
        name: [value] if name in lists and not isinstance(value, list) else value
        for name, value in values.items()
        if value is not None
    }
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise HttpError(400, f"invalid request: {str(error)[:300]}") from None


@cache
def _list_fields(kind: type[Struct]) -> set[str]:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    types = {one.name: one.type.type if isinstance(one.type, inspect.Metadata) else one.type for one in info.fields}
    return {name for name, field_type in types.items() if isinstance(field_type, inspect.ListType)}


def _json(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except UnicodeError:
        raise HttpError(400, "the body is not UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise HttpError(400, f"the body is not a JSON object: {error}") from None


def _form(data: bytes) -> dict[str, Any]:
    """Starlette's own parser would garble letters that are not percent-encoded, as `curl -d` sends them."""
    try:
        return _grouped(parse_qsl(data.decode(), True, errors="strict", max_num_fields=MAX_FORM_FIELDS))
    except UnicodeError:
        raise HttpError(400, "the form or the query string is not UTF-8") from None
    except ValueError:
        raise HttpError(413, f"the form has more than {MAX_FORM_FIELDS:,} fields; send fewer texts") from None


def _grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}
