"""Load and validate the files that mtkit wrote: typed JSON, and NumPy archives."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from mtkit.errors import DataError
from mtkit.streams.files import write_text

Stored = TypeVar("Stored")

MAX_BYTES = 1 << 28
COPY_AGAIN = "copy the model folder again"


def load(kind: type[Stored], file: Path, max_format: int | None = None, remedy: str = COPY_AGAIN) -> Stored:
    """`kind` is a dataclass or a msgspec Struct, and may refuse its values with a ValueError."""
    content = read_json(file, max_format, remedy)
    with damage_reported(file, remedy):
        return msgspec.convert(content, kind)


def save(value: object, file: Path) -> None:
    write_text(file, json.dumps(msgspec.to_builtins(value), indent=2) + "\n")


def read_json(file: Path, max_format: int | None = None, remedy: str = COPY_AGAIN) -> Any:
    """`max_format` is the highest value of the key `format` that this version can read."""
    if not file.is_file():
        raise DataError(f"{file} is missing; {remedy}")
    with damage_reported(file, remedy):
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
        content = msgspec.json.decode(file.read_bytes())
        if max_format and content["format"] > max_format:
            raise DataError(f"{file} has format {content['format']}; upgrade mtkit to open it")
        return content


@contextmanager
def damage_reported(file: Path, remedy: str = COPY_AGAIN) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise DataError(f"{file} is damaged ({error} is missing); {remedy}") from None
    except (msgspec.DecodeError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{file} is damaged ({error}); {remedy}") from None


def arrays(file: Path) -> dict[str, np.ndarray]:
    """The arrays of a NumPy archive. A damaged one raises ValueError."""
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
                            raise ValueError("an array's size does not match its header")  # checked before allocating
                        stream.seek(0)
                        found[member.filename.removesuffix(".npy")] = np.lib.format.read_array(stream)
                return found
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy's header parser raise many exception types
            raise ValueError(str(error)[:100]) from None
