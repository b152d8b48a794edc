"""An endpoint is a function from typed parameters to a typed result. Those types also give the OpenAPI document."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, get_type_hints

import msgspec
from msgspec import Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from mtkit.server.parameters import convert, read_values
from mtkit.server.security import Access
from mtkit.server.service import Service

JSON = "application/json"


class Call(NamedTuple):
    service: Service
    access: Access
    request: Request


class NoParameters(Struct):
    pass


Handler = Callable[[Call, Any], Awaitable[Any]]
SameHandler = TypeVar("SameHandler", bound=Handler)


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    handler: Handler
    parameters: type[Struct]
    result: Any  # a type that is sent as JSON, or Response, or None
    status: int = 200
    media_type: str = JSON  # of the result
    is_public: bool = False  # it needs no API key
    is_large: bool = False  # its body has the size limit of files
    while_stopping: bool = False  # it completes work that was accepted earlier

    @property
    def has_file(self) -> bool:
        return "file" in self.parameters.__struct_fields__

    async def respond(self, call: Call) -> Response:
        service, access, request = call
        if not self.while_stopping:
            service.check_running()
        if self.is_large and not self.has_file:  # such a body is held in memory, so it is not read for a stranger
            access.check_key(request.headers, request.query_params)
        elif not self.is_public:
            access.check_header_key(request.headers)
        request.state.body.limit(service.limits.file_bytes if self.is_large else service.limits.body_bytes)
        try:
            with service.files.uploading() if self.has_file else nullcontext():
                values = await read_values(request, has_file=self.has_file)
                if not self.is_public:
                    access.check_key(request.headers, values)
            result = await _unless_client_leaves(request, self.handler(call, convert(values, self.parameters)))
        finally:
            await request.close()
        if isinstance(result, Response):
            return result
        if result is None:
            return Response(status_code=self.status)
        return Response(msgspec.json.encode(result), self.status, media_type=JSON)


@dataclass
class Api:
    name: str
    endpoints: list[Endpoint] = field(default_factory=list)

    def route(self, method: str, path: str, **details: Any) -> Callable[[SameHandler], SameHandler]:
        """`details` are fields of Endpoint. The handler's docstring is its description."""

        def register(handler: SameHandler) -> SameHandler:
            types = get_type_hints(handler)
            result = None if types["return"] is type(None) else types["return"]
            self.endpoints.append(Endpoint(method, path, handler, types["parameters"], result, **details))
            return handler

        return register


async def _unless_client_leaves(request: Request, work: Awaitable[Any]) -> Any:
    """Cancel the work when the connection closes. The body must have been read."""

    async def watch(deadline: asyncio.Timeout) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            watcher = asyncio.create_task(watch(deadline))
            try:
                return await work
            finally:
                watcher.cancel()
    except TimeoutError:
        if deadline.expired():
            raise ClientDisconnect from None
        raise
