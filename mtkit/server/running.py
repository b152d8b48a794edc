"""Listen on an address, run the application on uvicorn, and stop without losing accepted work."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable
from contextlib import closing
from types import FrameType
from typing import Any, NoReturn

import uvicorn
from starlette.types import ASGIApp

from mtkit.errors import UsageError
from mtkit.server.errors import log_failure
from mtkit.server.security import is_loopback
from mtkit.server.service import Service

MAX_HEADER_BYTES = 64 << 10  # with the query string
KEEP_ALIVE_SECONDS = 75  # longer than proxies keep their idle connections


def bind(host: str, port: int) -> socket.socket:
    """A socket that does not listen yet, so that its address can be checked first."""
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, kind, protocol, _, address = min(found, key=lambda one: one[0] != socket.AF_INET)
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise _cannot_listen(host, port, error) from None
    return listener


def listen(listener: socket.socket) -> None:
    """Call this before the models are loaded. Until then another server can take the port, and clients are refused."""
    try:
        listener.listen()
    except OSError as error:
        host, port, *_ = listener.getsockname()
        raise _cannot_listen(host, port, error) from None


def _cannot_listen(host: str, port: int, error: Exception) -> UsageError:
    cause = getattr(error, "strerror", None) or "not a host name"
    return UsageError(f"cannot listen on {host}, port {port} ({cause}); choose another --host or --port")


def is_private(listener: socket.socket) -> bool:
    """Can only this machine reach it?"""
    return is_loopback(listener.getsockname()[0])


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, service: Service, listener: socket.socket, announce: Callable[[str], None]) -> NoReturn:
    """Serve until SIGTERM or Ctrl-C, and then end the process. A second signal abandons the work in progress."""
    for name in (
        "python_multipart",
        "mtkit.inference",
    ):  # their warnings may quote a body, or a language model's server
        logging.getLogger(name).setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        app,
        # httptools has no limit on headers, and loses the body of a request that offers HTTP/2, as Java's client does.
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",
        access_log=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
    )
    with closing(service.files):
        _Server(config, service, announce).run([listener])
    _exit(0)


def _exit(status: int) -> NoReturn:
    """CTranslate2 may still be decoding for a client that has left, and would crash while Python shuts down."""
    os._exit(status)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service, announce: Callable[[str], None]) -> None:
        super().__init__(config)
        self._service, self._announce = service, announce

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_exception_handler(_log_unhandled)
        await super().startup(sockets)
        for listener in sockets or ():
            self._announce(f"listening on {url_of(listener)}")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """The port stays open while files are pending, because their clients come back for them."""
        self._service.is_stopping = True
        self._announce("stopping when the accepted work is finished")
        while self._service.files.has_pending():
            await asyncio.sleep(0.1)
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn would raise the signal again at the end, and service managers take that for a failure."""
        if self.should_exit:
            self._service.files.close()
            _exit(128 + sig)
        self.should_exit = True


def _log_unhandled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if "exception" in context:
        log_failure("a background task failed", context["exception"])
