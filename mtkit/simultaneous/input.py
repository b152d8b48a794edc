"""Words from a pipe, each yielded as soon as it is complete."""

import re
import select
from collections.abc import Iterator

from mtkit.errors import DataError
from mtkit.evaluation.latency import Unit
from mtkit.streams.chunks import COMPRESSED, decompressed
from mtkit.streams.decoding import incremental_decoder
from mtkit.streams.files import errors_named

MAX_WORD_LENGTH = 100  # characters; a longer run is cut, so that memory stays bounded
BREAK = "\n"

_UNITS = {"word": re.compile(rf"(\s*)(\S{{0,{MAX_WORD_LENGTH}}})"), "char": re.compile(r"(\s*)(\S?)")}


def read_words(file: str, unit: Unit, pause: float = 0, encoding: str | None = None) -> Iterator[str]:
    """Each word or character, with a space before it if it had one, and `BREAK` for an empty line or a pause."""
    pending = ""
    for text in _read_chunks(file, pause, encoding):
        # A pause ends the current word too.
        text, pending = pending + ("\n\n" if text is None else text), ""
        for found in _UNITS[unit].finditer(text):
            space, word = found.groups()
            if space.count("\n") > 1:
                yield BREAK
                space = ""
            if found.end() == len(text) and (not word or unit == "word"):
                pending = ("\n" if "\n" in space else space[:1]) + word
                break
            yield " " + word if unit == "word" or space.strip("\r\n") else word


def _read_chunks(file: str, pause: float, encoding: str | None) -> Iterator[str | None]:
    """Text as it comes, and None for each pause and for the end."""
    name, line = "standard input" if file == "-" else file, 1
    decoder = incremental_decoder(encoding)
    with (
        errors_named(name),
        open(0 if file == "-" else file, "rb", 0, closefd=file != "-") as raw,
        decompressed(raw, file) as source,
    ):
        while True:
            if pause and not file.endswith(COMPRESSED) and not select.select([raw], [], [], pause)[0]:
                yield None
            data = source.read(1 << 16)
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeError as error:
                line += data[: getattr(error, "start", 0)].count(b"\n")
                raise DataError(
                    f"{name}, line {line}: not valid {encoding or 'UTF-8'}; name its encoding with --encoding"
                ) from None
            line += text.count("\n")
            yield text.replace("\ufeff", "") if data else None
            if not data:
                return
