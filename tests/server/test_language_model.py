"""`openai:NAME`. A small server of the test's own plays the language model, so it can also be slow or refuse."""

import json
import threading

import pytest
from chat_server import chat_server

pytest.importorskip("httpx2")

PAUSED, GO_ON = threading.Event(), threading.Event()


def respond(request):
    prompt = json.dumps(request.body)
    if "Pause" in prompt:
        PAUSED.set()
        GO_ON.wait(60)
    return "" if "Confidential" in prompt else "Guten Tag." if "German" in prompt else "Bonne journée."


def test_a_language_model_and_a_client_that_leaves(start_server, tmp_path):
    with chat_server() as model:
        model.respond = respond
        options = ["--base-url", model.url, "--from", "en", "--to", "fr,de"]
        server = start_server("openai:a", *options, "--max-requests", 8, "--access-log", MTKIT_CACHE=str(tmp_path))
        assert server.translate("Good day.", alternatives=2) == "Bonne journée."
        assert server.translate("<p>Good day.</p>", target="de", format="html") == "<p>Guten Tag.</p>"
        for kind in ("text", "html"):
            body = {"q": "Confidential words.", "source": "en", "target": "fr", "format": kind}
            assert server.ask("/translate", body).status == 502

        long = {"q": "Pause here.\n" * 200, "source": "en", "target": "fr"}
        leaving = server.connect()
        leaving.request("POST", "/translate", json.dumps(long))
        assert PAUSED.wait(60)
        assert server.ask("/translate", long).status == 429 and server.translate("Good day.") == "Bonne journée."
        leaving.close()
        server.wait_for_log("POST /translate 499")
        GO_ON.set()
        assert server.ask("/translate", long).status == 200
        assert server.stop() == 0 and "Confidential" not in server.log and not (tmp_path / "journal").exists()
