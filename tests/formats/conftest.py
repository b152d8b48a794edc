import pytest

from mtkit.formats.convert import convert
from mtkit.formats.document import Choices


@pytest.fixture
def converted(tmp_path):
    """Convert a file, or a name with its content, and give the lines and the report."""

    def run(file, content=None, langs="", **choices):
        if content is not None:
            file = tmp_path / file
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        output = tmp_path / "converted.tsv"
        report = convert(file, output, choices=Choices(tuple(filter(None, langs.split(","))), **choices))
        lines = output.read_bytes().decode().split("\n")[:-1]
        assert report.read == report.written + report.dropped.total() and report.written == len(lines)
        return lines, report

    return run
