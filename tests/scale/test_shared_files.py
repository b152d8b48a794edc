"""Workers that read and write their own parts. test_cluster.py runs the same code on Dask."""

import os
import pickle
import random

import pytest
from support import write

from mtkit.errors import DataError
from mtkit.filters.dedup import Dedup
from mtkit.filters.ratio import RatioFilter
from mtkit.streams import Block, Source, run
from mtkit.streams.shared import outputs
from mtkit.streams.shuffle import CLUSTER_NOT_USED, shuffle

cloudpickle = pytest.importorskip("cloudpickle")


class RepeatingPool:
    """Runs every task twice in this process, as a cluster does when a worker dies before it has answered."""

    def __init__(self, size=2, before_task=lambda item: None, after_task=lambda item: None):
        self.size, self.before_task, self.after_task = size, before_task, after_task
        self.was_sent_text = False

    def map(self, function, items):
        function = pickle.loads(cloudpickle.dumps(function))
        for item in items:
            self.was_sent_text |= isinstance(item, Block)
            self.before_task(item)
            try:
                _, result = [function(pickle.loads(pickle.dumps(item))) for _ in range(2)]
            except DataError as error:
                raise pickle.loads(pickle.dumps(error)) from None
            self.after_task(item)
            yield item, result


def pairs(count, seed=1):
    rng = random.Random(seed)
    words = ["un", "été", "two words", "中文", "x"]
    return ["\t".join(" ".join(rng.choices(words, k=rng.randint(1, 3))) for _ in "st").encode() for _ in range(count)]


def outcome(command, folder, pool, sides=1, **options):
    """The files and the report of a command, or its error."""
    folder = folder / ("out" if pool else "expected")
    folder.mkdir(exist_ok=True)
    source = Source(*sorted(folder.parent.glob("in*")), block_bytes=4000, **options)
    files = [folder / f"side{side}" for side in range(sides)]
    try:
        if command == "shuffle":
            report = shuffle(source, files, seed=3, memory=0.01, cluster=pool)
        else:
            step = Dedup(against=[Source.of(["x x"])]) if command == "dedup" else RatioFilter(max_ratio=1.5)
            report = run(step, source, files, rejects=folder / "rejects", workers=pool or 1)
    except DataError as error:
        assert not list(folder.iterdir())
        return str(error)
    return {file.name: file.read_bytes() for file in folder.iterdir()}, report.as_dict()


each_command = pytest.mark.parametrize("command", ["ratio-filter", "dedup", "shuffle"])


@each_command
@pytest.mark.parametrize("kind", ["saved by a spreadsheet", "two sides", "chosen columns", "one line"])
def test_the_output_is_that_of_one_process(tmp_path, monkeypatch, command, kind):
    monkeypatch.setattr(outputs, "_PAGE_BYTES", 100)
    lines, options = pairs(1500), {}
    if kind == "saved by a spreadsheet":
        lines[0] = lines[700] = lines[701] = b"fr\ten"
        write(tmp_path / "in", b"\xef\xbb\xbf" + b"\r\n".join(lines))
    elif kind == "two sides":
        write(tmp_path / "in1", b"".join(line.split(b"\t")[0] * 3 + b"\n" for line in lines))
        write(tmp_path / "in2", b"\n".join([*(line.split(b"\t")[1] for line in lines[1:]), b"a\ttab"]))
        options = {"sides": 2}
    elif kind == "chosen columns":
        write(tmp_path / "in", b"".join(b"%d\t%b\n" % entry for entry in enumerate(lines)))
        options = {"columns": (3, 2)}
    else:
        write(tmp_path / "in", lines[0])
    pool = RepeatingPool(size=3)
    files, report = outcome(command, tmp_path, pool, **options)
    assert (files, report) == outcome(command, tmp_path, None, **options)
    assert report["read"] and not pool.was_sent_text


@each_command
@pytest.mark.parametrize(
    "bad", [b"caf\xe9\tx", b'"one\nand two"\tx', b"en\tfr", b"a b\tc d\tthird"], ids=["byte", "cell", "header", "extra"]
)
def test_bad_input_gives_the_same_result_or_message(tmp_path, command, bad):
    lines = [b"fr\ten", *(line.decode().encode("ascii", "replace") for line in pairs(1500))]
    lines[1100::20] = [bad] * len(lines[1100::20])
    write(tmp_path / "in", b"\n".join(lines))
    expected = outcome(command, tmp_path, None, sides=2)
    assert "line" in expected and outcome(command, tmp_path, RepeatingPool(), sides=2) == expected


def test_a_cell_that_spans_two_parts_is_refused(tmp_path):
    half = b"some text\tmore text\n" * 1200
    write(tmp_path / "in", half + b'"first half\n' + b'second"\txy\n' + half)
    assert "line 1201: a quoted cell spans" in outcome("dedup", tmp_path, RepeatingPool())


def test_sides_of_unequal_length_are_refused(tmp_path):
    write(tmp_path / "in1", "a\n" * 5000), write(tmp_path / "in2", "b\n" * 4999)
    assert "in2 ends after 4,999 lines" in outcome("dedup", tmp_path, RepeatingPool())


@each_command
@pytest.mark.parametrize("first_task", [0, 3])
def test_a_worker_may_have_another_file_at_the_same_path(tmp_path, command, first_task):
    file = write(tmp_path / "in", b"\n".join(pairs(1500)))
    other = write(tmp_path / "other", file.read_bytes().upper())
    os.utime(other, ns=(0, file.stat().st_mtime_ns))
    tasks = []

    def swap(item):
        if len(tasks) >= first_task:
            file.rename(tmp_path / "moved"), other.rename(file), (tmp_path / "moved").rename(other)

    pool = RepeatingPool(before_task=swap, after_task=lambda item: (swap(item), tasks.append(item)))
    files, report = outcome(command, tmp_path, pool)
    assert files == outcome(command, tmp_path, None)[0]
    assert (pool.was_sent_text or report["notes"] == [CLUSTER_NOT_USED]) == (first_task == 0)


def test_an_input_that_changes_during_the_run_is_refused(tmp_path):
    file = write(tmp_path / "in", b"\n".join(pairs(1500)))

    def change(item):
        if getattr(item, "number", None) == 2:
            write(file, file.read_bytes() + b"!")

    assert "changed during the run" in outcome("dedup", tmp_path, RepeatingPool(before_task=change))
