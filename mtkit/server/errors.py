"""Failures as HTTP responses, and as log lines that hold no user text."""

import traceback

from starlette.responses import JSONResponse

from mtkit import host
from mtkit.errors import MtkitError

RETRY_SECONDS = 1

_DEEPL_PATHS = ("/v2/", "/v3/")


class HttpError(Exception):
    """Its message goes to the client and never to a log, so it may quote the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status, self.message = status, message


def error_response(path: str, error: HttpError) -> JSONResponse:
    """Each API has its own key for the message."""
    key = "message" if path.startswith(_DEEPL_PATHS) else "error"
    headers = {"Retry-After": str(RETRY_SECONDS)} if error.status in (429, 503) else None
    return JSONResponse({key: error.message}, error.status, headers)


def as_http_error(error: Exception) -> HttpError:
    """An error of mtkit is about the client's document. Any other is a bug, and is logged."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, MtkitError):
        return HttpError(400, error.args[0].replace("--encoding ", "encoding="))
    log_failure("a request failed", error)
    return HttpError(500, "internal error; the server's log has its location")


def log_failure(what: str, error: BaseException) -> None:
    """Log the type and the location of an error. Its message is left out, because that may quote a client's text."""
    frames = traceback.extract_tb(error.__traceback__)
    locations = "".join(f"\n  {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames)
    host.get_logger(__name__).error("%s: %s%s", what, type(error).__name__, locations)
