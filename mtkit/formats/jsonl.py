"""JSON Lines: an object or an array on each line."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from mtkit.formats import tables
from mtkit.formats.document import Document, Skip, Unit, cells_or_skip

_JSON_LIST_ERROR = "a JSON list, not JSON Lines; convert it with jq -c '.[]'"
# Numbers keep their spelling.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode
_encode = json.JSONEncoder(ensure_ascii=False).encode


def read(document: Document) -> Iterator[Unit]:
    with document.text(newline="\n") as lines:
        values = _values(document, lines)
        top = list(islice(values, tables.SAMPLE_ROWS))
        largest_first = sorted((value for value in top if isinstance(value, dict)), key=len, reverse=True)
        keys = list(dict.fromkeys(chain.from_iterable(largest_first)))
        if not keys:
            yield from tables.read_rows(document, ([*map(_text, value)] for value in chain(top, values)))
            return
        wanted = [keys[column] for column in tables.named_columns(document, keys)]
        for value in chain(top, values):
            cells = [_text(value.get(key)) for key in wanted] if isinstance(value, dict) else None
            yield cells_or_skip(cells, document.sides) if cells else Skip.EMPTY


def _values(document: Document, lines: Iterator[str]) -> Iterator[dict[str, Any] | list[Any]]:
    kind = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            yield []
            continue
        try:
            value = _decode(line)
            value = dict(_flatten(value)) if isinstance(value, dict) else value
        except (ValueError, RecursionError):
            cause = (
                _JSON_LIST_ERROR
                if line.lstrip().startswith("[") and not kind
                else "not one whole JSON object or array; correct this line"
            )
            raise document.error(cause, number) from None
        if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
            raise document.error(_JSON_LIST_ERROR, number)
        kind = kind or type(value)
        if type(value) is not kind:
            raise document.error("not of the same kind as the lines above; correct or remove it", number)
        yield value if isinstance(value, dict | list) else [value]


def _flatten(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """{"translation": {"fr": ...}} has the field translation.fr."""
    for key, inner in value.items():
        if isinstance(inner, dict):
            yield from _flatten(inner, f"{prefix}{key}.")
        else:
            yield prefix + key, inner


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else _encode(value)


def write(batches: Iterable[Sequence[Sequence[str]]], headings: Sequence[str]) -> Iterator[str]:
    for batch in batches:
        text = "".join(_encode(dict(zip(headings, record, strict=True))) + "\n" for record in batch)
        # JSON allows these three unescaped, but many readers end a line at them.
        yield text.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
