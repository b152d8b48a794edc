"""A loopback server with the chat API of OpenAI, whose behaviour each test scripts."""

import json
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def translation(text):
    """Each word of two or more letters gets an é, except within tags and placeholders."""
    return re.sub(r"<[^>]*>|\{[^}]*\}|%\S+|&\w+;|\S+://\S+|([A-Za-z]{2,})", lambda m: m[0] + "é" * bool(m[1]), text)


@dataclass
class Reply:
    content: object = ""  # of the message; or with a status other than 200, of the error
    status: int = 200
    finish_reason: str = "stop"
    headers: dict = field(default_factory=dict)
    drip: float = 0  # seconds between bytes
    raw: bytes | None = None


@dataclass
class Request:
    body: dict
    headers: dict
    time: float
    attempt: int = 0  # the number of earlier requests for this text

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def text(self):
        return self.prompt.rpartition("\n")[2]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # the client has timed out, or was killed
            super().handle()

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, dict(self.headers), time.monotonic())
        with server.lock:
            request.attempt = server.asked[request.text]
            server.asked[request.text] += 1
            server.requests.append(request)
            server.active += 1
            server.peak = max(server.peak, server.active)
        reply = server.respond(request)
        with server.lock:
            server.active -= 1
        if reply is None:
            self.close_connection = True
        else:
            self.send(reply if isinstance(reply, Reply) else Reply(reply))

    def send(self, reply):
        choice = {"message": {"role": "assistant", "content": reply.content}, "finish_reason": reply.finish_reason}
        completion = {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}
        data = reply.raw or json.dumps(completion if reply.status == 200 else {"error": reply.content}).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(data), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        step = 1 if reply.drip else len(data)
        for start in range(0, len(data), step):
            self.wfile.write(data[start : start + step])
            time.sleep(reply.drip)

    def log_message(self, *arguments):
        pass


class ChatServer(ThreadingHTTPServer):
    """`respond` takes a Request, and returns a text, a Reply, or None to drop the connection."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond = lambda request: translation(request.text)
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.requests, self.asked = [], Counter()
        self.active = self.peak = 0


@contextmanager
def chat_server():
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
