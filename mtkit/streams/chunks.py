"""One file as runs of whole UTF-8 lines, given up as soon as they arrive."""

import codecs
import lzma
import os
import select
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fcntl import fcntl, ioctl
from itertools import chain
from pathlib import Path
from termios import FIONREAD
from typing import IO, NamedTuple

from mtkit.errors import DataError
from mtkit.streams import sniff
from mtkit.streams.block import Range, count_lines
from mtkit.streams.files import errors_named
from mtkit.streams.suffixes import COMPRESSED

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 4 << 20
PATIENCE = 0.1  # seconds to wait for a full block before passing on what there is
_SET_PIPE_SIZE = 1031  # Linux's F_SETPIPE_SZ


class Chunk(NamedTuple):
    data: bytes
    paused: bool = False
    range: Range | None = None
    lines: int = 0  # as `LineReader` counted them


class LineReader:
    """Iterates over one file. Lines end in LF alone, and a leading BOM is gone."""

    def __init__(self, path: str, encoding: str | None, block_bytes: int) -> None:
        self.path = path
        self.name = "standard input" if path == "-" else path
        self.encoding = encoding
        self.block_bytes = block_bytes
        self.position = 0  # bytes taken from the file as it is stored

    def __iter__(self) -> Iterator[Chunk]:
        chunks = self._bytes()
        head = Chunk(b"", paused=True)
        for chunk in chunks:
            head = Chunk(head.data + chunk.data, chunk.paused)
            if len(head.data) >= sniff.HEAD_BYTES or (chunk.paused and b"\n" in head.data):
                break
        codec = sniff.check(self.name, head.data[: sniff.HEAD_BYTES], self.encoding)
        chunks = chain([head], chunks)
        if codec != "utf-8":
            yield from self._whole_lines(self._recoded(chunks, codec))
            return
        path = Path(self.path).resolve()
        plain = self.path != "-" and not self.path.endswith(COMPRESSED) and path.is_file()
        yield from self._whole_lines(chunks, str(path) if plain else None)

    def _bytes(self) -> Iterator[Chunk]:
        with (
            errors_named(self.name),
            open(0 if self.path == "-" else self.path, "rb", 0, closefd=self.path != "-") as raw,
        ):
            regular = stat.S_ISREG(os.fstat(raw.fileno()).st_mode)
            if not regular and not self.path.endswith(COMPRESSED):
                yield from self._arrivals(raw.fileno())
                return
            with decompressed(raw, self.path) as file:
                while data := file.read(self.block_bytes):
                    self.position = raw.tell() if regular else 0
                    yield Chunk(data)

    def _arrivals(self, pipe: int) -> Iterator[Chunk]:
        widen(pipe)
        parts: list[bytes] = []
        size, deadline = 0, 0.0
        patience = 0 if os.isatty(pipe) else PATIENCE
        while data := os.read(pipe, self.block_bytes):
            if not parts:
                deadline = time.monotonic() + patience
            parts.append(data)
            size += len(data)
            paused = not select.select([pipe], [], [], max(0, deadline - time.monotonic()))[0]
            if paused or size >= self.block_bytes:
                yield Chunk(b"".join(parts), paused)
                parts, size = [], 0
        yield Chunk(b"".join(parts))

    def _recoded(self, chunks: Iterator[Chunk], codec: str) -> Iterator[Chunk]:
        decoder = codecs.getincrementaldecoder(codec)()
        line = 1
        try:
            for data, paused, *_ in chunks:
                text = decoder.decode(data)
                line += text.count("\n")
                yield Chunk(text.encode(), paused)
            yield Chunk(decoder.decode(b"", final=True).encode())
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(codec, "replace").count("\n")
            raise DataError(
                f"{self.name}, line {line}: not valid {codec}; name the right one with --encoding"
            ) from None

    def _whole_lines(self, chunks: Iterator[Chunk], stored: str | None = None) -> Iterator[Chunk]:
        rest, done, offset = b"", 0, 0
        for data, paused, *_ in chunks:
            first_end = data.find(b"\n")
            if len(rest) + (len(data) if first_end < 0 else first_end) > MAX_LINE_BYTES:
                raise DataError(sniff.endless_line(self.name, done + 1, rest, MAX_LINE_BYTES))
            if first_end < 0:
                rest += data
                continue
            cut = data.rfind(b"\n") + 1
            lines = b"".join((rest, memoryview(data)[:cut]))
            count = count_lines(data)
            yield Chunk(_plain(lines, done), paused, Range(stored, offset, len(lines)) if stored else None, count)
            rest, done, offset = data[cut:], done + count, offset + len(lines)
        if not done:
            sniff.check_only_line(self.name, rest)
        if rest.removeprefix(codecs.BOM_UTF8):
            yield Chunk(_plain(rest + b"\n", done), False, Range(stored, offset, len(rest)) if stored else None, 1)


def read_range(stored: Range) -> bytes:
    """All the lines of a range, as `LineReader` gave them."""
    with errors_named(stored.path), Path(stored.path).open("rb") as file:
        file.seek(stored.offset)
        lines = file.read(stored.size)
    return _plain(lines if lines.endswith(b"\n") else lines + b"\n", stored.offset)


def _plain(lines: bytes, before: int) -> bytes:
    if b"\r" in lines:
        lines = lines.replace(b"\r\n", b"\n")
    return lines if before else lines.removeprefix(codecs.BOM_UTF8)


@contextmanager
def decompressed(raw: IO[bytes], path: str) -> Iterator[IO[bytes]]:
    """`raw`, unpacked if the suffix of `path` says so; damage becomes a DataError."""
    if not path.endswith(COMPRESSED):
        yield raw
        return
    from xopen import xopen

    try:
        if Path(path).is_file() and not Path(path).stat().st_size:
            raise EOFError("it is empty")
        with xopen(raw, "rb", threads=0, format=Path(path).suffix[1:]) as file:
            yield file
    except Exception as error:
        # Each codec has its own error class, and which codecs xopen uses depends on the machine.
        damage = (EOFError, OSError, lzma.LZMAError, zlib.error)
        if not isinstance(error, damage) and type(error).__name__ not in ("error", "IsalError", "ZstdError"):
            raise
        raise DataError(
            f"{path} is cut off or is not a {Path(path).suffix} file ({error}); copy or compress it again"
        ) from None


def stdin_has_data() -> bool:
    """Wait for a pipe's first bytes or its end, without reading. A terminal has no data."""
    try:
        if os.isatty(0):
            return False
        select.select([0], [], [])
        return any(ioctl(0, FIONREAD, bytes(4)))
    except OSError:  # closed, or /dev/null
        return False


def widen(pipe: int) -> None:
    """Let a pipe hold a whole block, where the system allows: its two ends then wait far less."""
    with suppress(OSError):
        fcntl(pipe, _SET_PIPE_SIZE, BLOCK_BYTES)
