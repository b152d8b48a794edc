"""`openai:NAME`. A small server of the test's own plays the language model, so it can also be slow or refuse."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("httpx2")

PAUSED, GO_ON = threading.Event(), threading.Event()


class LanguageModel(BaseHTTPRequestHandler):
    def do_POST(self):
        prompt = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if "Pause" in prompt:
            PAUSED.set()
            GO_ON.wait(60)
        text = "" if "Confidential" in prompt else "Guten Tag." if "German" in prompt else "Bonne journée."
        body = json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def test_a_language_model_and_a_client_that_leaves(start_server, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), LanguageModel) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        options = ["--base-url", f"http://127.0.0.1:{model.server_port}/v1", "--from", "en", "--to", "fr,de"]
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
        model.shutdown()
