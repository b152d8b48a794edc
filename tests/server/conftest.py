import http.client
import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from urllib.parse import urlencode

import pytest
from support import COMMAND, ROOT

import mtkit

for module in ("starlette", "uvicorn", "python_multipart"):
    pytest.importorskip(module, reason="needs the serve extra")

# These translate the words from one to six.
ENGLISH_FRENCH = ROOT / "tests/format-1/transformer"
MULTILINGUAL = ROOT / "tests/format-1/multilingual"
KEY = "correct-horse"


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    """The real command, on a free port. It is always called on loopback."""

    key = KEY

    def __init__(self, folder, arguments, environment):
        self.log_file, self.temporary = folder / "log", folder / "tmp"
        self.temporary.mkdir()
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", *map(str, arguments), "--port", "0", "-j", "1"],
                stderr=log,
                env={**os.environ, "TMPDIR": str(self.temporary), **environment},
            )

    def wait_for_log(self, pattern):
        while not (found := re.search(pattern, self.log)):
            with pytest.raises(subprocess.TimeoutExpired):
                self.process.wait(0.1)
                print(self.log)
        return found

    def wait_until_ready(self):
        self.port = int(self.wait_for_log(r"listening on http://.*:(\d+)\n")[1])
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def stored_files(self):
        return [path for path in self.temporary.rglob("*") if path.stem in ("upload", "result")]

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def ask(self, path, body=None, method=None, key=KEY, **headers):
        """A dictionary is sent as JSON, and a list of pairs as a form."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        elif isinstance(body, list):
            body, headers["Content-Type"] = urlencode(body), "application/x-www-form-urlencoded"
        connection = self.connect()
        connection.request(method or ("GET" if body is None else "POST"), path.removeprefix(self.url), body, headers)
        response = connection.getresponse()
        answer = Answer(response.status, response.headers, response.read())
        connection.close()
        return answer

    def translate(self, q, source="en", target="fr", **more):
        answer = self.ask("/translate", {"q": q, "source": source, "target": target, **more})
        assert answer.status == 200, answer.body
        return answer.json["translatedText"]

    def upload(self, path, name, content, **fields):
        parts = [f'name="{field}"\r\n\r\n{value}'.encode() for field, value in fields.items()]
        parts.append(f'name="file"; filename="{name}"\r\n\r\n'.encode() + content)
        body = (
            b"".join(b"--cut\r\nContent-Disposition: form-data; " + part + b"\r\n" for part in parts) + b"--cut--\r\n"
        )
        return self.ask(path, body, Content_Type="multipart/form-data; boundary=cut")

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()


@pytest.fixture(scope="session")
def start_server(tmp_path_factory):
    with ExitStack() as servers:

        def start(*arguments, **environment):
            server = Server(tmp_path_factory.mktemp("server"), arguments, environment)
            servers.callback(server.process.wait)
            servers.callback(server.process.kill)
            server.wait_until_ready()
            return server

        yield start


@pytest.fixture(scope="session")
def relabelled(tmp_path_factory):
    """The English to French model under other languages."""

    def copy(source, target):
        folder = tmp_path_factory.mktemp("model") / f"{source}-{target}"
        shutil.copytree(ENGLISH_FRENCH, folder, ignore=shutil.ignore_patterns("work"))
        manifest = json.loads((folder / "model.json").read_text())
        (folder / "model.json").write_text(json.dumps(manifest | {"languages": [source, target]}))
        return folder

    return copy


@pytest.fixture(scope="session")
def models(relabelled):
    """English to French, English to German, and French to Brazilian Portuguese."""
    return [ENGLISH_FRENCH, MULTILINGUAL, relabelled("fr", "pt-BR")]


@pytest.fixture(scope="session")
def server(start_server, models):
    options = ["--access-log", "--allow-host", "mt.test", "--allow-origin", "https://cat.test", "--max-file", 2]
    return start_server(*models, *options, MTKIT_SERVE_KEY=KEY)


@pytest.fixture(scope="session")
def french():
    return mtkit.load(ENGLISH_FRENCH, threads=1)
