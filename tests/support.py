"""Run the real command, and find the optional public data."""

import json
import lzma
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from mtkit.errors import DataError
from mtkit.streams import ordered_map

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


def check_errors_arrive_in_order(workers):
    """From the input and from the work, on local workers or a cluster."""

    def items():
        yield from range(20)
        raise DataError("input")

    def square(number):
        if number == limit:
            raise DataError("work")
        return number * number

    for limit, cause in [(20, "input"), (7, "work")]:
        done = []
        with pytest.raises(DataError, match=cause):
            for pair in ordered_map(square, items(), workers):
                done.append(pair)
        assert done == [(number, number * number) for number in range(limit)]
