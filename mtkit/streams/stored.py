"""Files that mtkit wrote, read back with care: JSON only if every value is of its declared type, and arrays."""

import json
import math
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np

from mtkit.errors import DataError

Stored = TypeVar("Stored")

LARGEST = 1 << 28  # bytes
COPY_AGAIN = "copy the model folder again"
_fields = cache(get_type_hints)


def load(kind: type[Stored], file: Path, newest: int | None = None, remedy: str = COPY_AGAIN) -> Stored:
    """`newest` is the highest `format` that can be read. The dataclass may refuse its values with a ValueError."""
    if not file.is_file():
        raise DataError(f"{file} is missing; {remedy}")
    try:
        if file.stat().st_size > LARGEST:
            raise ValueError(f"it is over {LARGEST >> 20} MB")
        stored = json.loads(file.read_bytes())
        if newest and stored["format"] > newest:
            raise DataError(f"{file} has format {stored['format']}; upgrade mtkit to open it")
        return build(kind, stored)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise DataError(f"{file} is damaged ({error}); {remedy}") from None


def arrays(file: Path) -> dict[str, np.ndarray]:
    """The content of a NumPy archive, or a ValueError."""
    from zipfile import ZipFile

    with file.open("rb") as raw:
        try:
            with ZipFile(raw) as archive:
                found = {}
                for member in archive.infolist():
                    with archive.open(member) as stream:
                        np.lib.format.read_magic(stream)
                        shape, _, kind = np.lib.format.read_array_header_1_0(stream)
                        if stream.tell() + math.prod(shape) * kind.itemsize != member.file_size:
                            raise ValueError("an array is not of its stated size")  # before memory is taken for it
                        stream.seek(0)
                        found[member.filename.removesuffix(".npy")] = np.lib.format.read_array(stream)
                return found
        except MemoryError:
            raise
        except Exception as error:  # zipfile and the parser of headers raise a dozen kinds
            raise ValueError(str(error)[:100]) from None


def build(kind: type[Stored], stored: Any) -> Stored:
    check(kind, stored)
    return kind(**stored)


def check(kind: Any, stored: Any) -> None:
    """Raise a ValueError unless the object's values fit the fields of their names, in a dataclass or a TypedDict."""
    if type(stored) is not dict:
        raise ValueError("it is not a JSON object")
    json.dumps(stored, ensure_ascii=False).encode()  # JSON can spell half of a surrogate pair
    for name, wanted in _fields(kind).items():
        if name in stored and not _fits(stored[name], wanted):
            raise ValueError(f"{name} cannot be {json.dumps(stored[name])[:40]}")
        if name not in stored and name in getattr(kind, "__required_keys__", ()):
            raise ValueError(f"{name} is missing")


def _fits(value: Any, kind: Any) -> bool:
    outer, inner = get_origin(kind), get_args(kind)
    if outer is UnionType:
        return any(_fits(value, choice) for choice in inner)
    if outer is Literal:
        return value in inner
    if outer is list:
        return type(value) is list and all(_fits(item, inner[0]) for item in value)
    if outer is tuple:
        return type(value) is list and len(value) == len(inner) and all(map(_fits, value, inner))
    if outer is dict:
        return type(value) is dict and all(_fits(item, inner[1]) for item in value.values())
    if kind in (int, float):  # NaN fails too
        return type(value) in (int, kind) and abs(value) < 1e100
    if is_dataclass(kind) or is_typeddict(kind):
        check(kind, value)
        return True
    return kind is Any or type(value) is kind
