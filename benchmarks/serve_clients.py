"""Start a server on loopback, and load it with clients that cost little processor time themselves."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"


@dataclass
class Server:
    process: subprocess.Popen
    port: int

    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


@contextmanager
def served(*arguments):
    """`mtkit serve`. It must end with status 0, and log nothing while it runs."""
    command = [sys.executable, "-m", "mtkit", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while not (found := re.search(r"listening on http://.*:(\d+)", log)):
                line = process.stderr.readline()
                log += line or sys.exit(f"the server did not start:\n{log}")
            yield Server(process, int(found[1]))
        finally:
            process.terminate()
        log = process.stderr.read()
    if process.returncode or len(log.splitlines()) != 1:
        sys.exit(f"the server ended with status {process.returncode}:\n{log}")


def request(path, body, content_type="application/json", length=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: {content_type}\r\n"
    return f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body


def translation_request(text, source="en", target="fr"):
    return request("/translate", {"q": text, "source": source, "target": target})


class Client:
    """One keep-alive connection."""

    def __init__(self, server):
        self.port, self.reader, self.writer = server.port, None, None

    async def send(self, data):
        if not self.writer:
            self.reader, self.writer = await asyncio.open_connection(HOST, self.port)
        self.writer.write(data)

    async def ask(self, data):
        """The status and the body."""
        await self.send(data)
        head = await self.reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        body = await (self.reader.readexactly(int(length[1])) if length else self.reader.read())
        if b"connection: close" in head.lower():
            self.close()
        return int(head[9:12]), body

    def close(self):
        if self.writer:
            self.writer.close()
            self.writer = None


def with_clients(server, count, items, handle):
    """Call `await handle(client, item)` for each item. Each client takes the next item when it has its answer."""
    items = iter(items)

    async def work():
        client = Client(server)
        for item in items:
            await handle(client, item)
        client.close()

    async def all_clients():
        await asyncio.gather(*(work() for _ in range(count)))

    asyncio.run(all_clients())
