"""Run the real command, and find the optional public data."""

import json
import lzma
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("MTKIT_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "mtkit"]


@dataclass
class Result:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def lines(self):
        return self.out.split("\n")[:-1]

    @property
    def json(self):
        return json.loads(self.raw)


def mtkit(*arguments, stdin=b"", status=0, **options):
    """Run mtkit, check its exit status, and check that it showed no traceback."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    options.setdefault("timeout", 600)
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=data, capture_output=True, **options)
    result = Result(done.returncode, done.stdout, done.stderr.decode())
    assert "Traceback" not in result.err and "Exception ignored" not in result.err, result.err
    assert result.status == status, result.err
    return result


def write(path, content):
    """Write text or bytes exactly as given, and return the path."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def shared(name):
    """The path of a public data file; the test is skipped without it."""
    if not (DATA / name).exists():
        pytest.skip(f"needs the public data set {name}; set MTKIT_DATA to its folder")
    return DATA / name


def shared_lines(name):
    text = lzma.decompress(shared(name).read_bytes()).decode("utf-8-sig")
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")
