"""The ASGI application."""

from collections.abc import Callable
from functools import partial

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from mtkit.server import deepl, deepl_glossaries, libretranslate, openapi
from mtkit.server.endpoints import Call, Endpoint
from mtkit.server.errors import HttpError, as_http_error, error_response
from mtkit.server.guard import Guard
from mtkit.server.pages import fixed_pages
from mtkit.server.security import Access
from mtkit.server.service import Service

APIS = (libretranslate.api, deepl.api, deepl_glossaries.api)


def create_app(service: Service, access: Access, log: Callable[[str], None] | None = None) -> ASGIApp:
    """`log` receives a line for each request."""
    by_path: dict[str, dict[str, Endpoint]] = {}
    for api in APIS:
        for endpoint in api.endpoints:
            by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    routes = [Route(path, _Dispatcher(endpoints, service, access)) for path, endpoints in by_path.items()]
    pages = fixed_pages(openapi.document(APIS, needs_key=bool(access.keys)))
    routes += [Route(path, partial(_page, path, *page)) for path, page in pages.items()]
    app: ASGIApp = Router(routes, redirect_slashes=False, default=_not_found)
    if access.origins:
        app = CORSMiddleware(
            app, access.origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["Retry-After"]
        )
    return Guard(app, access, service.limits, log)


class _Dispatcher:
    """The endpoints of one path. It answers failures itself, so that they get the headers for CORS too."""

    def __init__(self, endpoints: dict[str, Endpoint], service: Service, access: Access) -> None:
        self._endpoints, self._service, self._access = endpoints, service, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response: Response
        try:
            response = await self._respond(Request(scope, receive))
        except ClientDisconnect:
            raise
        except Exception as error:
            response = error_response(scope["path"], as_http_error(error))
            if response.status_code == 405:
                response.headers["Allow"] = ", ".join(self._endpoints)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        is_probe = request.method == "HEAD" and request.scope["path"] == "/health"
        endpoint = self._endpoints.get("GET" if is_probe else request.method)
        if endpoint is None:
            raise HttpError(405, f"this route takes only {' and '.join(self._endpoints)}")
        request.state.endpoint = f"{endpoint.method} {endpoint.path}"
        return await endpoint.respond(Call(self._service, self._access, request))


async def _page(path: str, content: str, media_type: str, request: Request) -> Response:
    request.state.endpoint = f"GET {path}"
    return Response(content, media_type=media_type)


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    await error_response(scope["path"], HttpError(404, "there is no such route; /docs lists them"))(
        scope, receive, send
    )
