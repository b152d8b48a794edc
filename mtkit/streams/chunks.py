"""Read one file in chunks of whole UTF-8 lines. Each chunk is yielded as soon as it arrives."""

import codecs
import fcntl
import lzma
import os
import select
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
PIPE_TIMEOUT = 0.1  # seconds to wait for a full block before yielding a partial one


class Chunk(NamedTuple):
    data: bytes
    paused: bool = False
    range: Range | None = None
    lines: int = 0  # as `LineReader` counted them


class LineReader:
    """Iterates over one file. Its line ends become LF, and a leading BOM is removed."""

    def __init__(self, path: str, encoding: str | None, block_bytes: int) -> None:
        self.path = path
        self.name = "standard input" if path == "-" else path
        self.encoding = encoding
        self.block_bytes = block_bytes
        self.position = 0  # bytes read from the file, before decompression

    def __iter__(self) -> Iterator[Chunk]:
        chunks = self._read_bytes()
        head = Chunk(b"", paused=True)
        for chunk in chunks:
            head = Chunk(head.data + chunk.data, chunk.paused)
            if len(head.data) >= sniff.HEAD_BYTES or (chunk.paused and b"\n" in head.data):
                break
        codec = sniff.check(self.name, head.data[: sniff.HEAD_BYTES], self.encoding)
        chunks = chain([head], chunks)
        path = Path(self.path).resolve()
        seekable = self.path != "-" and not self.path.endswith(COMPRESSED) and path.is_file()
        if codec != "utf-8":
            transcoded = self._transcode(chunks, codec)
            head = next(transcoded)
            chunks = chain([head], transcoded)
            seekable = False
        if sniff.has_cr_line_ends(head.data):
            chunks = self._cr_to_lf(chunks)
            seekable = False
        yield from self._whole_lines(chunks, str(path) if seekable else None)

    def between(self, start: int, stop: int) -> Iterator[Chunk]:
        """The lines between two line starts of a file that is stored as plain UTF-8."""
        with errors_named(self.name), Path(self.path).open("rb") as file:
            file.seek(start)
            sizes = (min(self.block_bytes, stop - offset) for offset in range(start, stop, self.block_bytes))
            yield from self._whole_lines((Chunk(file.read(size)) for size in sizes), self.path, start)

    def _read_bytes(self) -> Iterator[Chunk]:
        with (
            errors_named(self.name),
            open(0 if self.path == "-" else self.path, "rb", 0, closefd=self.path != "-") as raw,
        ):
            regular = stat.S_ISREG(os.fstat(raw.fileno()).st_mode)
            if not regular and not self.path.endswith(COMPRESSED):
                yield from self._read_pipe(raw.fileno())
                return
            with decompressed(raw, self.path) as file:
                while data := file.read(self.block_bytes):
                    self.position = raw.tell() if regular else 0
                    yield Chunk(data)

    def _read_pipe(self, pipe: int) -> Iterator[Chunk]:
        enlarge_pipe(pipe)
        parts: list[bytes] = []
        size, deadline = 0, 0.0
        timeout = 0 if os.isatty(pipe) else PIPE_TIMEOUT
        while data := os.read(pipe, self.block_bytes):
            if not parts:
                deadline = time.monotonic() + timeout
            parts.append(data)
            size += len(data)
            paused = not select.select([pipe], [], [], max(0, deadline - time.monotonic()))[0]
            if paused or size >= self.block_bytes:
                yield Chunk(b"".join(parts), paused)
                parts, size = [], 0
        yield Chunk(b"".join(parts))

    def _transcode(self, chunks: Iterator[Chunk], codec: str) -> Iterator[Chunk]:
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
                f"{self.name}, line {line}: not valid {codec}; give the file's encoding with --encoding"
            ) from None

    def _cr_to_lf(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """An LF may only end the file. Anywhere else, it is unclear which of the two ends a line."""
        ended = after_cr = False
        for data, paused, *_ in chunks:
            lines, line_end, rest = data.partition(b"\n")
            if rest or (ended and data):
                raise DataError(sniff.mixed_line_ends_message(self.name))
            if lines:
                after_cr = lines.endswith(b"\r")
            if line_end:
                ended = True
                lines += b"" if after_cr else b"\r"
            yield Chunk(lines.replace(b"\r", b"\n"), paused)

    def _whole_lines(self, chunks: Iterator[Chunk], seekable_path: str | None, offset: int = 0) -> Iterator[Chunk]:
        rest = b""  # the start of a line that is not complete yet
        lines_read = 0
        for data, paused, *_ in chunks:
            first_end = data.find(b"\n")
            if len(rest) + (len(data) if first_end < 0 else first_end) > MAX_LINE_BYTES:
                raise DataError(sniff.long_line_message(self.name, lines_read + 1, rest, MAX_LINE_BYTES))
            if first_end < 0:
                rest += data
                continue
            cut = data.rfind(b"\n") + 1
            lines = b"".join((rest, memoryview(data)[:cut]))
            count = count_lines(data)
            byte_range = Range(seekable_path, offset, len(lines)) if seekable_path else None
            yield Chunk(_normalize(lines, at_start=not offset), paused, byte_range, count)
            rest = data[cut:]
            lines_read += count
            offset += len(lines)
        if rest.removeprefix(codecs.BOM_UTF8):
            byte_range = Range(seekable_path, offset, len(rest)) if seekable_path else None
            yield Chunk(_normalize(rest + b"\n", at_start=not offset), range=byte_range, lines=1)


def read_range(byte_range: Range) -> bytes:
    """All the lines of a range, normalised as by `LineReader`."""
    with errors_named(byte_range.path), Path(byte_range.path).open("rb") as file:
        file.seek(byte_range.offset)
        lines = file.read(byte_range.size)
    return _normalize(lines if lines.endswith(b"\n") else lines + b"\n", at_start=not byte_range.offset)


def _normalize(lines: bytes, at_start: bool) -> bytes:
    """Replace CRLF by LF, and remove the BOM at the start of the file."""
    if b"\r" in lines:
        lines = lines.replace(b"\r\n", b"\n")
    return lines.removeprefix(codecs.BOM_UTF8) if at_start else lines


@contextmanager
def decompressed(raw: IO[bytes], path: str) -> Iterator[IO[bytes]]:
    """`raw`, decompressed according to the suffix of `path`. A damaged archive raises DataError."""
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
        codec_errors = (EOFError, OSError, lzma.LZMAError, zlib.error)
        if not isinstance(error, codec_errors) and type(error).__name__ not in ("error", "IsalError", "ZstdError"):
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
        return any(fcntl.ioctl(0, FIONREAD, bytes(4)))
    except OSError:  # closed, or /dev/null
        return False


def enlarge_pipe(pipe: int) -> None:
    """Enlarge a pipe's buffer to one block, where the system allows it, so that both ends block less often."""
    with suppress(OSError, AttributeError):  # only Linux has F_SETPIPE_SZ
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, BLOCK_BYTES)
