import json
import random
from itertools import combinations

import pytest
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.filters.split import PARTS, Plan, split
from mtkit.streams import Source


@pytest.fixture
def parted(tmp_path):
    """Split records, check that no text is in two parts and that all are accounted for, and give the parts."""

    def run(records, *sizes, block_bytes=1 << 20, **plan):
        lines = ["\t".join(record) for record in records]
        source = Source(write(tmp_path / "in", "\n".join(lines) + "\n"), block_bytes=block_bytes)
        report = split(source, tmp_path / "out", Plan(*sizes, **plan), rejects=tmp_path / "rejects")
        parts = [(tmp_path / "out" / f"{part}.tsv").read_text().splitlines() for part in PARTS]
        rejects = [line.split("\t", 2) for line in (tmp_path / "rejects").read_text().splitlines()]
        assert all(lines[int(number) - 1] == line for number, _, line in rejects)
        assert sorted([*parts[0], *parts[1], *parts[2], *(line for _, _, line in rejects)]) == sorted(lines)
        assert report.dropped.total() == len(rejects) == report.read - report.written
        parts = [[tuple(line.split("\t")) for line in part] for part in parts]
        for one, other in combinations(parts, 2):
            for side in range(min(2, len(records[0]))):
                assert not {record[side] for record in one} & {record[side] for record in other}
        return parts

    return run


def tangled(count, seed=0):
    """Pairs in which sources and targets both recur, with a document in column 3."""
    rng = random.Random(seed)
    return [(f"s{rng.randrange(2 * count)}", f"t{rng.randrange(2 * count)}", f"d{n // 10}") for n in range(count)]


@pytest.mark.parametrize("count", [100, 400, 2000, 50_000])
def test_sizes_are_exact_and_nothing_is_dropped(parted, count):
    assert list(map(len, parted(tangled(count, count), 17, 30))) == [count - 47, 17, 30]


def test_the_parts_depend_on_the_seed_alone(parted):
    records = tangled(500)
    first = parted(records, 20, 20)
    assert first == parted(records, 20, 20, block_bytes=300) != parted(records, 20, 20, seed=2)
    assert all(part == [record for record in records if record in part] for part in first)


@pytest.mark.parametrize("seed", range(6))
def test_clusters_are_fitted_together(parted, seed):
    records = [(f"s{cluster}",) for cluster, size in enumerate([3, 2, 2, 50]) for _ in range(size)]
    assert list(map(len, parted(records, 3, 4, seed=seed))) == [50, 3, 4]


def test_the_sample_grows_to_find_what_is_free(parted):
    records = [(f"s{n}", "same") for n in range(60_000)] + [(f"a{n}", f"b{n}") for n in range(20)]
    assert list(map(len, parted(records, 10, 10))) == [60_000, 10, 10]


def test_groups_stay_whole(parted):
    records = [(f"s{n}", f"t{n}", f"d{n % 30}") for n in range(300)] + [("Thanks", "Merci", f"d{n}") for n in range(30)]
    train, dev, test = parted(records, 20, 33, group=3, block_bytes=200)
    assert (len(train), len(dev), len(test)) == (250, 20, 33)
    for one, other in combinations((train, dev, test), 2):
        assert not {record[2] for record in one} & {record[2] for record in other}


def test_last_holds_out_the_end(parted):
    records = [(source, f"t{n}", f"d{n // 3}") for n, source in enumerate("azbcdefzgz")]
    train, dev, test = parted(records, 2, 2, last=True, block_bytes=20)
    assert (train, dev, test) == ([records[0], *records[2:5]], records[5:7], records[8:])
    assert parted(records, 2, 2, last=True, group=3)[1:] == [records[3:6], records[6:]]


@pytest.mark.parametrize(
    ("records", "plan", "message"),
    [
        (tangled(10), Plan(5, 5), "leaves none for train"),
        ([("a", f"t{n}") for n in range(50)], Plan(5, 5), "too few distinct records"),
        (tangled(10), Plan(2, 2, group=3), "too few groups"),
        ([*tangled(50), ("a", "b")], Plan(2, 2, group=3), "line 51: has no column 3"),
        (tangled(50), Plan(2, 2, group=4), "has 3 column"),
        (tangled(50), Plan(), "--dev-size"),
    ],
)
def test_a_refusal_leaves_no_folder(tmp_path, records, plan, message):
    with pytest.raises((DataError, UsageError), match=message):
        split(Source.of(records), tmp_path / "out", plan)
    assert not list(tmp_path.iterdir())


def test_other_files_in_the_folder_are_safe(tmp_path):
    text, sizes = "".join(f"s{n}\tt{n}\n" for n in range(50)), ("--dev-size", 5, "--test-size", 5)
    mtkit("split", *sizes, "-o", "data", "--report", "data/r.json", stdin=text, cwd=tmp_path)
    folder = tmp_path / "data"
    before = {file: file.read_text() for file in folder.iterdir()}
    assert json.loads(before[folder / "r.json"])["details"] == {"train": 40, "dev": 5, "test": 5}
    mtkit("split", *sizes, "-o", folder, stdin=text.encode() + b"\xff\n", status=1)
    assert "both an input and an output" in mtkit("split", folder / "train.tsv", *sizes, "-o", folder, status=2).err
    mtkit("split", *sizes, "-o", folder, "--suffix", "fr", "--suffix", "en", stdin=text)
    assert {file: file.read_text() for file in folder.iterdir() if file.suffix not in (".fr", ".en")} == before
    assert (folder / "dev.fr").read_text().split() == before[folder / "dev.tsv"].split()[::2]
