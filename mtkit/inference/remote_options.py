"""The options of a language model on a server."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from mtkit.errors import UsageError
from mtkit.models.remote import PREFIX, is_remote

KEY_VARIABLE = "OPENAI_API_KEY"
MAX_CONCURRENCY = 256
EXAMPLE_URL = "http://127.0.0.1:8080/v1"


class ServerUrl(str):
    """A URL without its user name and password. These are kept aside, and left out when it is copied or pickled."""

    credentials: tuple[str, str] | None = None

    @classmethod
    def parse(cls, url: str) -> "ServerUrl":
        """No error repeats the URL, as it may hold a password."""
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        # An @ after the host shows a password with a character that ended the host early.
        if not is_valid or parts.fragment or "@" in parts.path + parts.query:
            raise UsageError(f"--base-url must be an http or https URL, such as {EXAMPLE_URL}")
        if any(name != "api-version" for name, _ in parse_qsl(parts.query, keep_blank_values=True)):
            raise UsageError(f"--base-url takes no query but api-version; put a key in the variable {KEY_VARIABLE}")
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        public = cls(parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path).geturl())
        if parts.username or parts.password:
            public.credentials = unquote(parts.username or ""), unquote(parts.password or "")
        return public

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


@dataclass(frozen=True)
class RemoteOptions:
    """They are safe to print and to store. The key is read from the environment when the model is opened."""

    base_url: str
    prompt: str | None = None  # the file of the prompt template
    concurrency: int = 8  # requests at a time
    timeout: float = 120.0  # seconds for one request, until the end of its answer
    journal: bool = True  # keep answers on disk until the job is done

    def __post_init__(self) -> None:
        if not isinstance(self.base_url, ServerUrl):
            object.__setattr__(self, "base_url", ServerUrl.parse(self.base_url))
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise UsageError(f"--concurrency must be from 1 to {MAX_CONCURRENCY}")
        if not 0 < self.timeout < math.inf:
            raise UsageError("--timeout must be a number of seconds above 0")


def remote_options(
    models: Iterable[object],
    base_url: str | None,
    prompt: str | os.PathLike[str] | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    journal: bool = True,
) -> RemoteOptions | None:
    """The options as a user gave them. None if none of the models is on a server."""
    model = next(filter(is_remote, models), None)
    if model is None:
        if any(value is not None for value in (base_url, prompt, concurrency, timeout)):
            raise UsageError(f"--base-url, --prompt, --concurrency and --timeout are for a model named {PREFIX}NAME")
        return None
    if not base_url:
        raise missing_url(str(model))
    return RemoteOptions(
        base_url,
        prompt=None if prompt is None else os.fspath(prompt),
        concurrency=RemoteOptions.concurrency if concurrency is None else concurrency,
        timeout=RemoteOptions.timeout if timeout is None else timeout,
        journal=journal,
    )


def missing_url(model: str) -> UsageError:
    return UsageError(f"{model} has no default server; give its address with --base-url, such as {EXAMPLE_URL}")
