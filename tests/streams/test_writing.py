import errno
import fcntl
import json
import os
import resource
import subprocess

import pytest
from support import COMMAND, mtkit, write

from mtkit.streams import files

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


@pytest.mark.parametrize(
    "command", ["dedup", "shuffle", "segment en", "tokenize en", "convert --input-format tsv --format csv"]
)
def test_empty_input_never_replaces_records(tmp_path, command):
    path = write(tmp_path / "out", "old\n")
    assert "was left as it is" in mtkit(*command.split(), "-o", path, status=1).err
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old\n"


def test_an_output_may_become_empty_when_all_is_dropped_and_may_stay_empty(tmp_path):
    path = write(tmp_path / "out.gz", "old\n")
    mtkit("clean", "-o", path, stdin="\n")
    assert "read 0" in mtkit("clean", "-o", path).err and mtkit("dedup", path).out == ""


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("clean -o out.tmx", "out.tmx"),
        ("clean --rejects out.csv", "out.csv"),
        ("dedup -o a.fr -o out.JSONL.gz", "out.JSONL.gz"),
        ("shuffle -o out.zip", "out.zip"),
        ("translate model -o out.jsonl", "out.jsonl"),
        ("split --dev-size 1 --suffix parquet -o parts", "train.parquet"),
    ],
)
def test_records_never_go_under_the_suffix_of_another_format(tmp_path, arguments, name):
    assert f"cannot write {name}:" in mtkit(*arguments.split(), stdin=PAIRS, cwd=tmp_path, status=2).err
    assert not list(tmp_path.iterdir())


def fail(*_, **__):
    raise OSError(errno.ENOLCK, "No locks available")


@pytest.mark.parametrize("flock", [fail, None])
def test_files_are_written_without_locks_and_live_drafts_stay(tmp_path, monkeypatch, flock):
    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", flock) if flock else patch.delattr(fcntl, "flock")
        with files.atomic(tmp_path / "a") as draft:
            draft.write_text("a")
            files.write_text(tmp_path / "b", "b")
            patch.undo()
            files.delete_stale_drafts(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "a", "b": "b"}


def test_the_draft_of_another_host_stays_for_a_week(tmp_path):
    left = [write(tmp_path / ".part-0123abcd-", "another-node"), write(tmp_path / ".part-0123abcd-out", "half")]
    files.delete_stale_drafts(tmp_path)
    assert all(path.exists() for path in left)
    for path in left:
        os.utime(path, (0, 0))
    files.delete_stale_drafts(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("call", ["rmdir", "unlink"])
def test_a_folder_that_cannot_be_deleted_yet_is_no_failure(tmp_path, monkeypatch, call):
    (tmp_path / "model").mkdir()
    write(tmp_path / "model" / "mapped", "old")
    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        with files.atomic(tmp_path / "model") as draft:
            draft.mkdir()
    files.delete_stale_drafts(tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["model"]


def test_the_old_folder_stays_if_the_new_one_cannot_be_renamed(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    write(tmp_path / "model" / "weights", "old")
    replace = os.replace
    with pytest.raises(OSError, match="No locks"), files.atomic(tmp_path / "model") as draft:
        draft.mkdir()
        monkeypatch.setattr(os, "replace", lambda old, new: fail() if old == draft else replace(old, new))
    assert os.listdir(tmp_path) == ["model"] and (tmp_path / "model" / "weights").read_text() == "old"  # noqa: PTH208
