"""Uploaded files and their translations, which are kept only until they are fetched or expire."""

import asyncio
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from starlette.responses import StreamingResponse

from mtkit.server.errors import HttpError, as_http_error
from mtkit.server.limits import Limits
from mtkit.streams.files import scratch

FETCH_SECONDS = 15  # how long a stopping server waits for a translation to be fetched; clients poll every 5 s
OPEN_FILES = 4  # translated at once; a parsed file takes many times its size in memory
_CHUNK_BYTES = 1 << 16


@dataclass(eq=False)
class StoredFile:
    id: str
    folder: Path
    key: str = ""  # the second secret of a file that came through DeepL's API
    download_name: str = ""
    characters: int = 0
    warnings: list[str] = field(default_factory=list)
    error: HttpError | None = None
    finished: asyncio.Event = field(default_factory=asyncio.Event)
    finished_at: float = 0.0
    is_removed: bool = False
    task: "asyncio.Task[None] | None" = None
    expiry: asyncio.TimerHandle | None = None

    @property
    def result(self) -> Path:
        """On disk, no part of a name is the client's except a known suffix."""
        return self.folder / f"result{Path(self.download_name).suffix.lower()}"


class FileStore:
    """Use it from the thread of the event loop."""

    def __init__(self, limits: Limits) -> None:
        self.turns = asyncio.Semaphore(OPEN_FILES)
        self._limits = limits
        self._files: dict[str, StoredFile] = {}
        self._uploads = 0
        self._cleanup = ExitStack()
        self._folder: Path | None = None

    @contextmanager
    def uploading(self) -> Iterator[None]:
        """Reserve room for a file before its bytes are read."""
        if self._uploads + len(self._files) >= self._limits.files:
            raise HttpError(429, f"the limit of {self._limits.files} files is reached; fetch one, or try again soon")
        self._uploads += 1
        try:
            yield
        finally:
            self._uploads -= 1

    def add(self) -> StoredFile:
        self._folder = self._folder or self._cleanup.enter_context(scratch())
        identifier = secrets.token_hex(16).upper()
        file = StoredFile(identifier, self._folder / identifier)
        file.folder.mkdir(parents=True)
        self._files[identifier] = file
        return file

    def start(self, file: StoredFile, translate: Callable[[], Awaitable[None]]) -> None:
        """Translate in the background. The time until the file expires starts when that is over."""

        async def run() -> None:
            try:
                await translate()
            except Exception as error:
                file.error = as_http_error(error)
                shutil.rmtree(file.folder, ignore_errors=True)
            file.finished_at = time.monotonic()
            file.expiry = asyncio.get_running_loop().call_later(self._limits.file_seconds, self.remove, file)
            file.finished.set()

        file.task = asyncio.create_task(run())

    def get(self, identifier: str) -> StoredFile:
        if identifier not in self._files:
            raise HttpError(404, "there is no such file; a translation is deleted when it is fetched or has expired")
        return self._files[identifier]

    def download(self, file: StoredFile) -> StreamingResponse:
        """Always an attachment, so that a browser never shows a client's HTML as a page of this server."""

        async def chunks() -> AsyncIterator[bytes]:
            with stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    if stream.tell() == size:
                        break
                    yield chunk
                    await asyncio.sleep(0)  # if the client has gone, this is cancelled and the file stays
            self.remove(file)
            yield chunk

        stream, size = file.result.open("rb"), file.result.stat().st_size
        headers = {
            "Content-Disposition": f"attachment; filename*=utf-8''{quote(file.download_name, safe='')}",
            "Content-Length": str(size),
        }
        return StreamingResponse(chunks(), headers=headers, media_type="application/octet-stream")

    def remove(self, file: StoredFile) -> None:
        self._files.pop(file.id, None)
        file.is_removed = True
        for pending in (file.task, file.expiry):
            if pending:
                pending.cancel()
        shutil.rmtree(file.folder, ignore_errors=True)

    def has_pending(self) -> bool:
        """Is any file being uploaded or translated, or finished so recently that its client may still come for it?"""
        recently = time.monotonic() - FETCH_SECONDS
        return bool(self._uploads) or any(
            not file.finished.is_set() or file.finished_at > recently for file in self._files.values()
        )

    def close(self) -> None:
        for file in list(self._files.values()):
            self.remove(file)
        self._cleanup.close()
