import json
import os
import resource
import subprocess

import pytest
from support import COMMAND, mtkit, write

PAIRS = "Rain\tPluie\n\tVent\nSnow\tNeige\n"


def test_two_sides_out(tmp_path):
    mtkit("clean", "-o", tmp_path / "en", "-o", tmp_path / "fr", stdin=PAIRS)
    assert [(tmp_path / name).read_text() for name in ("en", "fr")] == ["Rain\nSnow\n", "Pluie\nNeige\n"]


@pytest.mark.parametrize(("text", "status"), [("a\tb\tdoc\n", 2), ("a\n", 2), ("a\tb\nc\td\ne\tf\tg\n", 1)])
def test_two_sides_never_lose_a_column(tmp_path, text, status):
    assert "two sides" in mtkit("dedup", "-o", tmp_path / "a", "-o", tmp_path / "b", stdin=text, status=status).err
    assert not list(tmp_path.iterdir())


def test_report_rejects_and_quiet(tmp_path):
    text = PAIRS + " Sun\tSoleil\n"
    assert not mtkit("clean", "-q", "--report", tmp_path / "r", "--rejects", tmp_path / "x", stdin=text).err
    report = json.loads((tmp_path / "r").read_text())
    counts = {key: report[key] for key in ("read", "written", "dropped", "repaired")}
    assert counts == {"read": 4, "written": 3, "dropped": {"empty": 1}, "repaired": {"whitespace": 1}}
    assert report["settings"]["max_words"] == 250
    assert (tmp_path / "x").read_text() == "2\tempty\t\tVent\n"


def test_empty_input_gives_an_empty_file(tmp_path):
    assert "read 0, written 0" in mtkit("ratio-filter", "-o", tmp_path / "out").err
    assert (tmp_path / "out").read_bytes() == b""


def test_an_input_is_never_an_output(tmp_path):
    path = write(tmp_path / "in", PAIRS)
    (tmp_path / "link").symlink_to(path)
    for arguments in (["-o", path], ["-o", tmp_path / "link"], ["--rejects", path], ["--report", path]):
        assert "both an input and an output" in mtkit("clean", path, *arguments, status=2).err
    mtkit("dedup", "--against", path, "-o", path, status=2)
    with path.open("rb") as redirected:
        assert subprocess.run([*COMMAND, "clean", "-o", path], stdin=redirected, capture_output=True).returncode == 2
    with path.open("ab") as appended:
        assert subprocess.run([*COMMAND, "clean", path], stdout=appended, stderr=subprocess.DEVNULL).returncode == 2
    assert path.read_text() == PAIRS


def test_impossible_outputs_are_refused_first(tmp_path):
    assert "does not exist" in mtkit("clean", "--report", tmp_path / "no" / "r", stdin=PAIRS, status=2).err
    assert "folder" in mtkit("clean", "-o", tmp_path, status=2).err
    assert "two outputs" in mtkit("clean", "-o", tmp_path / "a", "-o", tmp_path / "a", status=2).err


@pytest.mark.parametrize("name", ["out.tsv", "out.tsv.gz", "out.tsv.xz"])
def test_a_failed_write_keeps_the_old_file(tmp_path, name):
    path = write(tmp_path / name, "old\n")
    text = "".join(f"{number**3}\n" for number in range(20_000))
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))  # noqa: E731
    error = mtkit("dedup", "-o", path, stdin=text, status=1, preexec_fn=limit).err
    assert name in error and error.count("\n") == 1
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old\n"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
def test_a_full_disk_is_one_line():
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = subprocess.run([*COMMAND, "clean"], input=PAIRS.encode(), stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"mtkit clean: standard output: No space left on device\n")


def test_replacing_a_file_keeps_its_link_and_permissions(tmp_path):
    path = write(tmp_path / "private", "old\n")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    mtkit("dedup", "-o", tmp_path / "link", stdin="new\n")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new\n", 0o600)
