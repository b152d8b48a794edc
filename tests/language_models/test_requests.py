"""A server that limits, stalls and fails; and the secrecy of the key."""

import logging
import pickle
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from chat_server import Reply, chat_server, translation

from mtkit.errors import JobError, UsageError
from mtkit.inference.runtimes.remote.client import retry_after

KEY = "sk-test-0123456789abcdefghij"
LINES = [f"This is line {number} of the text." for number in range(40)]
EXPECTED = list(map(translation, LINES))


def test_each_line_stays_in_place_whatever_the_server_does(server, load):
    def respond(request):
        generator = random.Random(f"{request.text} {request.attempt}")
        time.sleep(generator.random() * 0.02)  # so answers arrive in another order
        right = translation(request.text)
        faults = [
            Reply("slow down", 429, headers={"Retry-After": 0}),
            Reply("overloaded", 503),
            Reply(raw=b'{"choices": ['),
            None,
            Reply(right[:9], finish_reason="length"),
            Reply(None),
            "I'm sorry, but I can't help with that.",
            request.text,
            f'Sure! Here is the translation:\n\n"{right}"\n\nNote: I kept the number.',
        ]
        return generator.choice(faults) if request.attempt < 2 else right

    server.respond = respond
    assert load().translate(LINES) == EXPECTED


def test_the_limit_on_concurrency_holds_for_all_threads_and_directions(server, load):
    full = threading.Barrier(3)

    def respond(request):
        full.wait(timeout=30)
        time.sleep(0.02)
        return translation(request.text)

    server.respond = respond
    model = load(concurrency=3)
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda one: one.translate(LINES[:9]), [model, model.with_direction("en", "de")])
    assert list(found) == [EXPECTED[:9]] * 2 and server.peak == 3


@pytest.mark.parametrize("is_date", [False, True])
def test_retry_after_pauses_all_requests(server, load, is_date):
    model = load(concurrency=4)
    all_sent = threading.Barrier(4)

    def respond(request):
        if request.text in LINES[:4] and not request.attempt:
            all_sent.wait(timeout=30)
            if request.text == LINES[0]:
                return Reply("slow down", 429, headers={"Retry-After": formatdate(time.time() + 3) if is_date else 2})
            while not model.runtime.counts["rate_limits"]:
                time.sleep(0.01)
        return translation(request.text)

    server.respond = respond
    assert model.translate(LINES[:12]) == EXPECTED[:12]
    assert server.requests[4].time - server.requests[3].time >= 2


def test_a_retry_after_date_is_read_by_the_clock_of_the_server():
    assert retry_after("Sun, 06 Nov 1994 08:49:37 GMT", "Sun, 06 Nov 1994 08:49:07 GMT") == 30
    assert retry_after("Sun Nov  6 08:49:37 1994", None) == 0
    assert retry_after("soon", None) is None


@pytest.mark.parametrize("drips", [False, True])
def test_a_stalled_or_dripping_answer_times_out(server, load, drips):
    server.respond = lambda request: Reply("Bonjour.", drip=0.05) if drips else server.closing.wait() and None
    with pytest.raises(JobError, match=r"no whole answer within 0\.2 s \(3 attempts\); raise --timeout"):
        load(timeout=0.2).translate("Hello.")


def test_a_request_that_stalls_once_is_repeated(server, load):
    server.respond = lambda request: translation(request.text) if request.attempt else server.closing.wait() and None
    assert load(timeout=1.5).translate(LINES[:2]) == EXPECTED[:2]


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [
        (Reply(f"Incorrect key {KEY}", 401), "401 Unauthorized; set the variable OPENAI_API_KEY", 1),
        (Reply(f"{KEY[:10]}*** may not", 403), r"\[hidden\] may not", 1),
        (Reply({"message": f"no such model for {KEY}"}, 404), "no such model.*check the model's name", 1),
        (Reply({"message": "Pay up", "code": "insufficient_quota"}, 429), "quota is used up", 1),
        (Reply("tomorrow", 429, headers={"Retry-After": 86400}), "wait 24.0 hours", 1),
        (Reply(f"Bearer {KEY}\x1b[2J", 500), r"500 Internal Server Error.*\(7 attempts\)", 7),
        (Reply(raw=f"<html>{KEY}</html>".encode()), "no chat completion.*check --base-url", 2),
    ],
)
def test_errors_are_clear_and_hide_the_key(server, load, monkeypatch, reply, message, requests):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    server.respond = lambda request: reply
    with pytest.raises(JobError, match=message) as error:
        load(concurrency=1).translate(LINES)
    assert len(server.requests) == requests and server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert KEY[:10] not in str(error.value) and "\x1b" not in str(error.value)


def test_a_redirect_is_not_followed(server, load, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with chat_server() as other:
        server.respond = lambda request: Reply(status=307, headers={"Location": f"{other.url}/chat/completions"})
        with pytest.raises(JobError, match=f"redirects to '{other.url}"):
            load().translate("Hello.")
        assert not other.requests


def test_a_server_that_has_stopped(load):
    with chat_server() as stopped:
        pass
    with pytest.raises(JobError, match=r"cannot be reached.*check --base-url"):
        load(base_url=stopped.url).translate("Hello.")


def test_secrets_reach_no_pickle_log_journal_or_output(server, load, journal, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.respond = lambda request: translation(request.text) if request.attempt else request.headers["Authorization"]
    models = [load(), load(base_url=server.url.replace("//", "//ann:pass%2Fword-123@"))]
    found = [model.search([line])[0][0].text for model, line in zip(models, LINES, strict=False)]
    assert found == EXPECTED[:2]
    assert server.requests[-1].headers["Authorization"] == "Basic YW5uOnBhc3Mvd29yZC0xMjM="
    stored = b"".join([pickle.dumps(models), *(file.read_bytes() for file in journal.iterdir())])
    for secret in (KEY, "word-123", "YW5u"):
        assert secret not in f"{stored} {caplog.text} {[model.options for model in models]}"
    assert pickle.loads(pickle.dumps(models[0])).translate(LINES[0]) == EXPECTED[0]


@pytest.mark.parametrize(
    "url", ["ann:secret@{}/v1", "http://{}/v1?key=secret", "http://ann:1/secret@{}", "http://[secret"]
)
def test_a_bad_url_is_refused_without_being_shown(server, load, url):
    with pytest.raises(UsageError, match="--base-url") as error:
        load(base_url=url.format(f"127.0.0.1:{server.server_port}"))
    assert "secret" not in str(error.value)


def test_there_is_no_default_server(server, load, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(UsageError, match="has no default server"):
        load(base_url=None)


def test_parameters_that_a_server_rejects_are_left_out(server, load):
    def respond(request):
        rejected = [name for name in ("temperature", "max_tokens") if name in request.body]
        return Reply(f"Unsupported parameter: {rejected[0]}", 400) if rejected else translation(request.text)

    server.respond = respond
    model = load(concurrency=1)
    assert model.translate(LINES[:5]) == EXPECTED[:5] and len(server.requests) == 7
    with pytest.raises(JobError, match="Unsupported parameter: temperature"):
        model.translate("Hello.", sample=True, temperature=0.5)


def test_a_reasoning_model_gets_more_tokens(server, load):
    server.respond = lambda one: translation(one.text) if one.body["max_tokens"] > 2000 else Reply("", 200, "length")
    assert load(concurrency=1).translate(LINES[:5]) == EXPECTED[:5] and len(server.requests) == 6


def test_a_model_that_translates_nothing_is_stopped(server, load):
    server.respond = lambda request: ""
    with pytest.raises(JobError, match="no usable translation of 100 segments"):
        load().translate([f"Line {number}" for number in range(1000)])
    assert len(server.requests) < 400
