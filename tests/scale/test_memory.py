import gzip
import random
import resource

import pytest
from support import mtkit, write

from mtkit.errors import DataError
from mtkit.filters import repeats
from mtkit.filters.dedup import Dedup
from mtkit.streams import Source, run


@pytest.fixture
def corpus(tmp_path):
    rng = random.Random(1)
    lines = [f"s{rng.randrange(2 ** rng.randrange(14))}\tt{rng.randrange(3)}\t{n}\n".encode() for n in range(20_000)]
    lines[15_000] = b"caf\xe9\tx\ty\n"
    return write(tmp_path / "in", b"".join(lines))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("key", ["pair", "src"])
def test_dedup_gives_the_same_through_the_disk(corpus, tmp_path, monkeypatch, packed, key):
    monkeypatch.setattr(repeats, "_BATCH", 900)
    file = write(tmp_path / "in.gz", gzip.compress(corpus.read_bytes())) if packed else corpus
    results = []
    for memory in 100, 0.01:
        step, seen = Dedup(key, against=[Source.of(["s7", "s4000"])], memory=memory, temp_dir=tmp_path), []
        report = run(
            step,
            Source(file, block_bytes=5000),
            tmp_path / "out",
            rejects=tmp_path / "rejects",
            progress=lambda so_far, seen=seen: seen.append(so_far.read),
        )
        assert (len(set(seen)) < len(seen)) == (memory < 1)  # blocks were held back
        results.append([(tmp_path / "out").read_bytes(), (tmp_path / "rejects").read_bytes(), report.as_dict()])
    assert results[0] == results[1] and set(report.dropped) == {"duplicate", "overlap", "invalid-utf8"}


def test_a_file_that_changes_meanwhile_stops_dedup(corpus, tmp_path):
    def change_file(so_far):
        if source.position == source.size:
            corpus.write_bytes(corpus.read_bytes().upper())

    source = Source(corpus, block_bytes=5000)
    with pytest.raises(DataError, match="changed while it was being read"):
        run(Dedup(memory=0.01), source, tmp_path / "out", workers=1, progress=change_file)
    assert list(tmp_path.iterdir()) == [corpus]


def test_a_full_disk_is_named(tmp_path):
    text = "".join(f"{number}\n" for number in range(400_000))
    small = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))}
    result = mtkit("dedup", "--memory", 1, "--temp-dir", tmp_path, stdin=text, status=1, **small)
    assert result.err == f"mtkit dedup: {tmp_path}: File too large\n" and not list(tmp_path.iterdir())
