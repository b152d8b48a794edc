"""Who may use the server: API keys, host names, and the web pages that may call it."""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from mtkit.server.errors import HttpError

RESPONSE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}

_KEY_SCHEMES = ("deepl-auth-key", "bearer")
_KEY_PARAMETERS = ("api_key", "auth_key")


@dataclass(frozen=True)
class Access:
    keys: Sequence[str] = field(default=(), repr=False)  # with none, no key is needed
    hosts: Sequence[str] = ()  # names that the Host header may have, besides those of loopback
    any_host: bool = False
    origins: Sequence[str] = ()  # other sites whose pages may call the server, such as https://cat.example.org

    def check_site(self, method: str, path: str, headers: Headers) -> None:
        """A page of another site must not use the server, neither directly nor by pointing its own name at it."""
        host = headers.get("host", "")
        if not self.any_host and not is_loopback(name := _host_name(host)) and name not in self.hosts:
            raise HttpError(403, "the Host header is not a name of this server; start it with --allow-host NAME")
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        if origin in self.origins or site in ("same-origin", "none"):
            return
        if method == "GET" and path in ("/", "/docs") and headers.get("sec-fetch-mode") == "navigate":
            return  # a link to one of the pages
        if method == "GET" and path.startswith("/download_file/") and self.origins:
            return  # a link on an allowed page names no origin, and the path itself is a secret
        if site or (origin and origin.partition("://")[2].lower() != host.lower()):
            raise HttpError(403, "a page of another site may not call this server; start it with --allow-origin URL")

    def check_header_key(self, headers: Headers) -> None:
        """Refuse a wrong key in the header, before the body is read."""
        if _header_key(headers):
            self.check_key(headers, {})

    def check_key(self, headers: Headers, values: Mapping[str, Any]) -> None:
        if not self.keys:
            return
        given = _header_key(headers) or next(filter(None, map(values.get, _KEY_PARAMETERS)), None)
        if not given:
            raise HttpError(403, "this server needs an API key, as `api_key` or as `Authorization: DeepL-Auth-Key KEY`")
        if not any(is_same_secret(str(given), key) for key in self.keys):
            raise HttpError(403, "the API key is not valid")


def is_same_secret(given: str, secret: str) -> bool:
    """In constant time. Comparing hashes hides the length too."""
    return hmac.compare_digest(*(hashlib.sha256(text.encode()).digest() for text in (given, secret)))


def is_loopback(name: str) -> bool:
    if name in ("localhost", "127.0.0.1"):
        return True
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _host_name(header: str) -> str:
    try:
        parts = urlsplit(f"//{header}")
    except ValueError:
        return ""
    return parts.hostname or "" if parts.netloc == header and "@" not in header else ""


def _header_key(headers: Headers) -> str:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() in _KEY_SCHEMES else ""
