import gzip
import os
import random
from collections import Counter

import numpy as np
import pytest
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.filters.clean import Clean
from mtkit.filters.pairs.ranking import Selection, prepare_filter
from mtkit.filters.pairs.steps import PrecomputedScores
from mtkit.streams import Source, apply
from mtkit.streams.reference import Reference
from mtkit.streams.shard import Shard


def test_shards_joined_equal_the_whole(sharded, do):
    outputs, rejects, reports = zip(*(do(sharded, f"--shard {index}/3") for index in (1, 2, 3)), strict=True)
    output, rejected, report = do(sharded)
    assert all(outputs) and (b"".join(outputs), b"".join(rejects)) == (output, rejected)
    assert sum(part["read"] for part in reports) == report["read"]
    for counts in "dropped", "repaired":
        assert sum((Counter(part[counts]) for part in reports), Counter()) == report[counts]


def numbered(blocks):
    return [(block.first_line + n, block.columns, line) for block in blocks for n, line in enumerate(block.lines())]


@pytest.mark.parametrize("seed", range(40))
def test_any_input_in_any_number_of_shards(tmp_path, seed):
    rng = random.Random(seed)
    lines, sides, encoding = (
        rng.choice([0, 1, 5, 900, 1500]),
        rng.randint(1, 2),
        rng.choice(["utf-8"] * 3 + ["utf-16"]),
    )
    files = []
    for side in range(sides):
        # Only the first lines say how many columns there are.
        rows = [f"é{n}" * rng.randrange(40) + ("\tx" if sides == 1 and n < 600 else "x") for n in range(lines)]
        end = rng.choice(["\n", "\r\n"])
        bom, last_end = rng.choice(["", "\ufeff"]), rng.choice(["", end])
        text = (bom if encoding == "utf-8" else "") + end.join(rows) + (last_end if rows else "")
        name, pack = rng.choice([(f"{side}", bytes)] * 2 + [(f"{side}.gz", gzip.compress)])
        files.append(write(tmp_path / name, pack(text.encode(encoding))))
    source = Source(*files, encoding=None if encoding == "utf-8" else encoding, block_bytes=rng.choice([999, 30_000]))
    count, unit = rng.randint(1, 7), rng.choice([1, 1, 64])
    parts = [list(Shard(source, index + 1, count, unit).blocks()) for index in range(count)]
    blocks = [block for part in parts for block in part]
    assert numbered(blocks) == numbered(source.blocks()) and all(map(len, blocks))
    sizes = [sum(map(len, part)) for part in parts]
    assert all(part[0].first_line % unit == 1 % unit for part in parts if part) and max(sizes) - min(sizes) < 2 * unit
    assert all(Reference.of(block).read() == block for block in blocks if block.ranges)


def test_the_encoding_is_checked_on_the_whole(tmp_path):
    damaged = write(tmp_path / "damaged", "un café\n".encode() * 1200 + b"un caf\xe9\n" * 1200)
    assert list(apply(Clean(), Shard(Source(damaged), 2, 2))) == []
    latin = write(tmp_path / "latin", b"a coffee\n" * 1200 + b"un caf\xe9\n" * 1200)
    with pytest.raises(DataError, match="line 1201: the file is not UTF-8"):
        list(apply(Clean(), Shard(Source(latin), 1, 2)))


def test_every_shard_refuses_unequal_sides(tmp_path):
    source = Source(write(tmp_path / "a", "été\n" * 90_000), write(tmp_path / "b", "é\n" * 89_999), block_bytes=9999)
    with pytest.raises(DataError, match="b ends after 89,999 lines"):
        next(Shard(source, 1, 9).blocks())


def test_a_scorer_that_takes_a_corpus_at_once_scores_a_shard(tmp_path):
    class Even:
        def score_all(self, blocks, workers):
            scores = np.array([int(text) % 2 == 0 for block in blocks for text in block.texts(0)], np.float32)
            return PrecomputedScores("even", scores, 0.5, {"odd": scores == 0})

    source = Source(write(tmp_path / "in", "".join(f"{number}\tx\n" for number in range(10))))
    with prepare_filter(Even(), Shard(source, 2, 2), Selection()) as (step, again):
        assert list(apply(step, again)) == [("6", "x"), ("8", "x")]


def test_standard_input_may_be_a_file_but_not_a_pipe(tmp_path):
    assert "first command only" in mtkit("clean", "--shard", "1/2", stdin="a\n", status=2).err
    with write(tmp_path / "in", "a\nb\nc\n").open() as file:
        assert mtkit("clean", "--shard", "2/2", stdin=None, preexec_fn=lambda: os.dup2(file.fileno(), 0)).out == "c\n"


@pytest.mark.parametrize(
    ("line", "why"),
    [
        *((f"{name} crawl.tsv", "cannot work here, as") for name in ("dedup", "shuffle", "split", "convert")),
        *((f"{name} text.en", "one model") for name in ("spm-train", "bpe-train", "truecase-train")),
        ("select dev.tsv crawl.tsv --scores", "sample of all"),
        ("pair-filter model.pairs crawl.tsv --share 0.5", "rank all"),
        ("segment fr text.fr --unwrap", "paragraph"),
        ("translate model numbers.en --live", "running text"),
    ],
)
def test_what_needs_the_whole_input_says_why(do, line, why):
    with pytest.raises(UsageError, match=why):
        do(line, "--shard 1/2")


@pytest.mark.parametrize("shard", ["0/4", "5/4", "1/0", "1", "a/b", "''", "1/2/3"])
def test_a_bad_shard_is_bad_usage(do, shard):
    with pytest.raises(UsageError, match="--shard"):
        do("clean crawl.tsv", f"--shard {shard}")
