"""Chat requests to one server: the limit on concurrency, timeouts, retries, and the secrecy of the key."""

import asyncio
import base64
import os
import random
import re
import time
from collections import Counter
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from mtkit import host
from mtkit.errors import JobError, UsageError, render, require
from mtkit.inference.remote_options import KEY_VARIABLE, RemoteOptions, ServerUrl
from mtkit.inference.runtimes.remote.journal import Answer

httpx2 = require("httpx2", "remote")

FIRST_BACKOFF = 0.5  # seconds; it doubles with each failure
MAX_BACKOFF = 30
MAX_RETRY_AFTER = 3600  # a longer wait means that a quota is used up
ANNOUNCED_WAIT = 10
MAX_RESPONSE_BYTES = 4 << 20
MIN_SECRET_LENGTH = 8  # a shorter key is a dummy, such as "none", and may well be a word of a translation

# How often a request may fail in each way.
_MAX_FAILURES = {"rate_limits": 10, "server_errors": 7, "timeouts": 3, "unreachable": 2}
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_QUOTA = re.compile(r"insufficient[_ ](quota|balance|credit|funds)|billing_hard_limit|credit balance", re.IGNORECASE)
_CONTENT_FILTER = re.compile(r"content[_ ](filter|policy|management)|invalid_prompt", re.IGNORECASE)
_TOO_LONG = re.compile(r"context[_ ](length|size|window)|too long", re.IGNORECASE)


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class _Retry(Exception):
    """A failure that may pass. `kind` is a key of _MAX_FAILURES."""

    def __init__(self, kind: str, problem: str, retry_after: float | None = None) -> None:
        self.kind, self.problem, self.retry_after = kind, problem, retry_after


class Client:
    """All its methods run in one event loop."""

    def __init__(self, options: RemoteOptions, counts: Counter[str]) -> None:
        self._options, self._counts = options, counts
        parts = urlsplit(options.base_url)
        self._url = parts._replace(path=f"{parts.path}/chat/completions").geturl()
        authorization, self._secrets = _authorization(options.base_url)
        # Redirects are not followed, so neither the key nor the text goes to a host that the user did not name.
        self._http = httpx2.AsyncClient(
            headers={"Authorization": authorization} if authorization else {},
            timeout=None,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=options.concurrency),
            trust_env=not _LOOPBACK.fullmatch(parts.hostname or ""),  # a proxy must not see local requests
        )
        self._slots = asyncio.Semaphore(options.concurrency)
        self._paused_until = 0.0
        self._answers = 0
        self._unsupported: set[str] = set()

    async def close(self) -> None:
        await self._http.aclose()

    async def complete(self, body: dict[str, Any]) -> Answer:
        failures, answers = Counter[str](), self._answers
        async with self._slots:
            while True:
                while (pause := self._paused_until - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                try:
                    if answer := await self._request(body):
                        self._answers += 1
                        return answer
                except _Retry as failure:
                    if answers != self._answers:  # other requests get through, so this one's turn will come
                        answers, failures["rate_limits"] = self._answers, 0
                    failures[failure.kind] += 1
                    await self._back_off(failure, failures[failure.kind])

    async def _back_off(self, failure: _Retry, count: int) -> None:
        self._counts[failure.kind] += 1
        if count >= _MAX_FAILURES[failure.kind]:
            raise self._error(f"{failure.problem} ({count} attempts)", self._remedy(failure.kind))
        backoff = min(MAX_BACKOFF, FIRST_BACKOFF * 2 ** (count - 1)) * random.uniform(0.75, 1)
        wait = max(backoff, failure.retry_after or 0)
        if wait > MAX_RETRY_AFTER:
            raise self._error(f"{failure.problem}, and asks to wait {wait / 3600:,.1f} hours", "run this again later")
        now = time.monotonic()
        if now >= self._paused_until and (wait >= ANNOUNCED_WAIT or failure.kind == "timeouts"):
            message = f"{self._options.base_url} {failure.problem}; trying again in {wait:.1f} s"
            host.get_logger(__name__).warning("%s", render(message))
        if failure.kind == "rate_limits" or failure.retry_after is not None:
            self._paused_until = max(self._paused_until, now + wait)  # for all requests
        else:
            await asyncio.sleep(wait)

    def _remedy(self, kind: str) -> str:
        return {
            "rate_limits": "lower --concurrency, or run this again later",
            "server_errors": "check the server, and run this again",
            "timeouts": "raise --timeout, or lower --concurrency",
            "unreachable": "check --base-url, and that the server is running",
        }[kind]

    async def _request(self, body: dict[str, Any]) -> Answer | None:
        """None if the server does not know a parameter, which the next request will leave out."""
        left_out = self._unsupported.intersection(_optional_parameters(body))
        body = {name: value for name, value in body.items() if name not in left_out}
        response, content = await self._post(body)
        status = response.status_code
        if response.is_success:
            return self._answer(content, body)
        text = content.decode(errors="replace")
        problem = f"answered {status} {httpx2.codes.get_reason_phrase(status)}".rstrip()
        if status == 401:  # its message often has a part of the key
            raise self._error(problem, f"set the variable {KEY_VARIABLE} to a valid key for this server")
        if response.is_redirect:
            place = self._quoted(re.sub(r"(?<=//)[^/]*@|[?#].*", "", response.headers.get("Location", "")))
            raise self._error(f"redirects to {place}", "if you trust that address, name it with --base-url")
        problem += f": {self._quoted(_error_message(text))}" if text.strip() else ""
        if status == 402 or _QUOTA.search(text):
            raise self._error(problem, "the account's quota is used up; raise it, and run this again")
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            kind = "rate_limits" if status == 429 else "server_errors"
            raise _Retry(kind, problem, retry_after(response.headers.get("Retry-After"), response.headers.get("Date")))
        if status in (400, 413, 422):
            if _CONTENT_FILTER.search(text):
                return Answer("", "content_filter")
            is_too_long = status == 413 or _TOO_LONG.search(text)
            rejected = [name for name in _optional_parameters(body) if name in text]
            if rejected and (not is_too_long or rejected[0] == "max_tokens"):
                self._unsupported.add(rejected[0])
                return None
            if is_too_long:
                return Answer("", "context_length")
        if status == 403:
            raise self._error(problem, f"check that the key in {KEY_VARIABLE} may use this model")
        raise self._error(problem, "check the model's name, and --base-url, which usually ends in /v1")

    async def _post(self, body: dict[str, Any]) -> tuple[Any, bytes]:
        self._counts["requests"] += 1
        content = bytearray()
        try:
            # The library's timeouts are for each read, and would not end an answer that arrives byte by byte.
            async with asyncio.timeout(self._options.timeout), self._http.stream("POST", self._url, json=body) as reply:
                async for chunk in reply.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise _Retry("server_errors", f"sent an answer of more than {MAX_RESPONSE_BYTES >> 20} MB")
        except TimeoutError:
            raise _Retry("timeouts", f"gave no whole answer within {self._options.timeout:g} s") from None
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            cause = self._quoted(str(error) or type(error).__name__)
            if isinstance(error, httpx2.ConnectError | httpx2.InvalidURL) and not self._answers:
                raise _Retry("unreachable", f"cannot be reached: {cause}") from None
            raise _Retry("server_errors", f"lost the connection: {cause}") from None
        return reply, bytes(content)

    def _answer(self, content: bytes, body: dict[str, Any]) -> Answer:
        try:
            completion = msgspec.json.decode(content.decode(errors="replace"), type=_Completion)
            choice = completion.choices[0]
        except (msgspec.DecodeError, IndexError):
            problem = f"sent no chat completion, but {self._quoted(_error_message(content.decode(errors='replace')))}"
            raise _Retry("server_errors" if self._answers else "unreachable", problem) from None
        if completion.usage:
            self._counts["prompt_tokens"] += completion.usage.prompt_tokens or 0
            self._counts["completion_tokens"] += completion.usage.completion_tokens or 0
        if choice.message.refusal:
            return Answer("", "content_filter")
        text = choice.message.content or ""
        if isinstance(text, list):
            text = "".join(str(part.get("text", "")) for part in text if part.get("type") == "text")
        answer = Answer(text, choice.finish_reason or "stop")
        echoed = [one for one in self._secrets if len(one) >= MIN_SECRET_LENGTH and one in " ".join(answer)]
        return Answer("", "stop") if any(one not in str(body["messages"]) for one in echoed) else answer

    def _quoted(self, text: str) -> str:
        """A server's words for an error message: short, on one line, and with no part of a secret."""
        for secret in self._secrets:
            parts = [secret] + ([secret[:MIN_SECRET_LENGTH], secret[-MIN_SECRET_LENGTH:]] if len(secret) > 16 else [])
            for part in parts:
                text = text.replace(part, "\0")
        words = ["[hidden]" if "\0" in word else word for word in text.split()]
        return repr(" ".join(words)[:300])

    def _error(self, problem: str, remedy: str) -> JobError:
        kept = "; the answers so far are kept" if self._answers and self._options.journal else ""
        return JobError(f"{self._options.base_url} {problem}; {remedy}{kept}")


def _authorization(url: str) -> tuple[str, list[str]]:
    """The header, and the secrets that must never be shown."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if isinstance(url, ServerUrl) and url.credentials:
        user, password = url.credentials
        token = base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
        return f"Basic {token}", [token, password or user, quote(password or user, safe="")]
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"the variable {KEY_VARIABLE} has a character that no key has; set it again")
    return (f"Bearer {key}", [key]) if key else ("", [])


def _optional_parameters(body: dict[str, Any]) -> list[str]:
    """Those that some servers reject, and that the user did not ask for. Reasoning models have a fixed temperature."""
    names = ["max_tokens", "seed"] + (["temperature"] if body.get("temperature") in (0, 1) else [])
    return [name for name in names if name in body]


def _error_message(text: str) -> str:
    """The message within a JSON error, in which no character of a secret is escaped any more."""
    with suppress(msgspec.DecodeError, RecursionError):
        found = msgspec.json.decode(text)
        for key in ("error", "message"):
            found = found.get(key, found) if isinstance(found, dict) else found
        return str(found)
    return text


def retry_after(header: str | None, date: str | None) -> float | None:
    """The seconds to wait. A date is compared with the server's own `date`, as clocks differ."""
    if header is None:
        return None
    if re.fullmatch(r"\d+(\.\d+)?", header.strip()):
        return float(header)
    then, now = parsedate_tz(header), parsedate_tz(date or "")
    with suppress(ValueError, OverflowError):
        if then:
            return max(0.0, mktime_tz(then) - (mktime_tz(now) if now else time.time()))
    return None
