"""The middleware around every request: access, limits, security headers, errors and the access log."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mtkit.server.errors import HttpError, as_http_error, error_response
from mtkit.server.limits import MEGABYTE, Limits
from mtkit.server.security import RESPONSE_HEADERS, Access

DISCARD_SECONDS = 2
CLIENT_LEFT = 499  # nginx's status for this; it appears only in the access log

_HEADERS = [(name.encode(), value.encode()) for name, value in RESPONSE_HEADERS.items()]


class Body:
    """Receives a request's body within the limits of size and time, whether or not its length is declared."""

    def __init__(self, receive: Receive, headers: Headers, limits: Limits) -> None:
        self._receive, self._max_pause = receive, limits.body_pause_seconds
        self._declared, self._received = int(headers.get("content-length", 0)), 0
        self._max_bytes = limits.file_bytes
        self.is_complete = not self._declared and "transfer-encoding" not in headers

    def limit(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._check(self._declared)

    async def receive(self) -> Message:
        if self.is_complete:
            return await self._receive()
        try:
            async with asyncio.timeout(self._max_pause):
                message = await self._receive()
        except TimeoutError:
            raise HttpError(408, f"no more of the body came for {self._max_pause:g} seconds") from None
        self.is_complete = not message.get("more_body")
        self._received += len(message.get("body", b""))
        self._check(self._received)
        return message

    async def discard_rest(self) -> None:
        """A client that is still sending would get a broken connection in place of the response."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DISCARD_SECONDS):
                while not self.is_complete:
                    self.is_complete = not (await self._receive()).get("more_body")

    def _check(self, size: int) -> None:
        if size > self._max_bytes:
            raise HttpError(413, f"the request is larger than the limit of {self._max_bytes / MEGABYTE:g} MB")


class Guard:
    """No exception gets past it, because the HTTP server would log the message, which may quote a client's text."""

    def __init__(self, app: ASGIApp, access: Access, limits: Limits, log: Callable[[str], None] | None) -> None:
        self._app, self._access, self._limits, self._log = app, access, limits, log
        self._in_progress = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # A client that joins an address and a route often writes a slash too many.
        scope["path"] = "/" + "/".join(filter(None, scope["path"].split("/")))
        started, status, headers = time.perf_counter(), 0, Headers(scope=scope)
        body = scope.setdefault("state", {})["body"] = Body(receive, headers, self._limits)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message = {**message, "headers": [*message["headers"], *_HEADERS]}
            elif not message.get("more_body") and not body.is_complete:
                await send({**message, "more_body": True})
                await body.discard_rest()
                message = {"type": "http.response.body"}
            await send(message)

        try:
            self._access.check_site(scope["method"], scope["path"], headers)
            await self._counted(scope, body.receive, send_with_headers)
        except ClientDisconnect:
            status = CLIENT_LEFT
        except Exception as error:
            response = error_response(scope["path"], as_http_error(error))
            if not status:
                await response(scope, receive, send_with_headers)
        if self._log:
            # Only the name of the endpoint: a path or a query string may hold text, a key or the address of a file.
            name = scope["state"].get("endpoint", "-")
            self._log(f"{name} {status} {1000 * (time.perf_counter() - started):.0f} ms")

    async def _counted(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._in_progress >= self._limits.requests and scope["path"] != "/health":
            raise HttpError(
                429, f"the limit of {self._limits.requests:,} requests in progress is reached; try again soon"
            )
        self._in_progress += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._in_progress -= 1
