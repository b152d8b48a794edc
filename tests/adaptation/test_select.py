import random
import unicodedata
from collections import Counter

import numpy as np
import pytest
from support import mtkit, write

from mtkit.errors import DataError
from mtkit.filters.domain import select
from mtkit.lexicon.alignment import RaggedIds
from mtkit.lexicon.ngrams import NGrams
from mtkit.streams import Source

HEALTH = "fever:fièvre cough:toux virus:virus nurse:infirmière dose:dose lung:poumon the:le and:et"
LAW = "vote:vote treaty:traité council:conseil budget:budget member:député law:loi the:le and:et"


def rows(words, count, seed):
    draw, pairs = random.Random(seed), [word.split(":") for word in words.split()]
    return ["\t".join(map(" ".join, zip(*draw.choices(pairs, k=7), strict=True))) for _ in range(count)]


@pytest.fixture
def files(tmp_path):
    pool = [f"{row}\tid{number}" for number, row in enumerate(rows(LAW, 500, 1))]
    pool[7::50] = hidden = [f"{row}\thidden" for row in rows(HEALTH, 10, 2)]
    sample = write(tmp_path / "health.tsv", "\n".join(rows(HEALTH, 30, 3)) + "\n")
    return sample, write(tmp_path / "pool.tsv", "\n".join(pool) + "\n"), hidden


def test_the_hidden_lines_come_out_in_order_from_a_pipe_or_a_file(files):
    sample, pool, hidden = files
    result = mtkit("select", sample, "--top", 10, stdin=pool.read_bytes() + b"virus\t12\tx\ncaf\xe9\ta\tb\n")
    assert result.lines == hidden and "not-selected 491, invalid-utf8 1" in result.err
    scored = [line.rsplit("\t", 1) for line in mtkit("select", sample, pool, "--scores").lines]
    assert [record for record, _ in scored] == pool.read_text().splitlines()
    assert {record for record, _ in sorted(scored, key=lambda row: float(row[1]))[:10]} == set(hidden)
    assert "either --top" in mtkit("select", sample, pool, status=2).err


def test_inputs_that_do_not_fit_are_named(files, tmp_path):
    sample, pool, _ = files
    with pytest.raises(DataError, match="other order"):
        select(Source.of([record[::-1] for record in Source(sample).records()]), Source(pool), [tmp_path / "a"], top=1)
    with pytest.raises(DataError, match="line 501: not 3 columns"):
        select(Source(sample), Source(write(tmp_path / "b", pool.read_text() + "alone\n")), [tmp_path / "a"], top=None)
    assert "one language" in select(Source.of(["Der Laden ist zu"]), Source(pool), [tmp_path / "a"], top=1).notes[-1]


def test_one_language_finds_its_column_whatever_the_case_or_the_accents(files, tmp_path):
    sample, pool, hidden = files
    french = [unicodedata.normalize("NFD", line.split("\t")[1].upper()) for line in sample.read_text().splitlines()]
    report = select(Source.of(french), Source(pool), [tmp_path / "out"], top=10)
    assert (tmp_path / "out").read_text().splitlines() == hidden and "column 2" in report.notes[0]


@pytest.mark.parametrize("top", [1, 37, 10_000, None])
def test_blocks_make_no_difference(top, files, tmp_path):
    sample, pool, _ = files
    for name, size in ("a", 1 << 20), ("b", 700):
        report = select(Source(sample), Source(pool, block_bytes=size), [tmp_path / name], top=top)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() and report.written == min(top or 500, 500)


@pytest.mark.parametrize(
    ("pool", "kept"), [([], ""), (["好"], "好\n"), (["议会投票通过预算", "病人发烧", "..."], "病人发烧\n")]
)
def test_tiny_pools_and_unspaced_text(pool, kept, tmp_path):
    select(Source.of(["这位病人咳嗽", "她发烧了"]), Source.of(pool), [tmp_path / "out"], top=1)
    assert (tmp_path / "out").read_text() == kept


def side(sentences, size):
    return RaggedIds(
        np.array([word for row in sentences for word in row], np.int32), np.cumsum([0, *map(len, sentences)]), size
    )


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_the_language_model_is_kneser_ney(order):
    draw, size = random.Random(order), 9
    text, probes = (
        [[int(draw.triangular(0, n, 0)) for _ in range(draw.randint(0, 6))] for _ in range(60)] for n in (7, 9)
    )
    padded = [(size + 1, *row, size) for row in text]
    grams = [
        Counter(row[i : i + n] for row in padded for i in range(n == 1, len(row) - n + 1)) for n in range(1, order + 1)
    ]
    for n in range(order - 1):
        before = Counter(gram[1:] for gram in grams[n + 1])
        grams[n] = Counter({gram: before[gram] or count for gram, count in grams[n].items()})

    def chance(gram):
        if not gram:
            return 1 / (size + 1)
        counts = grams[len(gram) - 1]
        once, twice = (sum(count == k for count in counts.values()) for k in (1, 2))
        discount = min(0.95, max(0.05, once / max(1, once + 2 * twice)))
        after, lower = [count for other, count in counts.items() if other[:-1] == gram[:-1]], chance(gram[1:])
        return (max(counts[gram] - discount, 0) + discount * len(after) * lower) / sum(after) if after else lower

    rows = [(size + 1, *row, size) for row in probes]
    expected = [chance(row[max(0, i - order + 1) : i + 1]) for row in rows for i in range(1, len(row))]
    model = NGrams.learn(side(text, size), order)
    assert model.probs(side(probes, size)).tolist() == pytest.approx(expected, rel=1e-4)
    after_two = model.probs(side([[0, 1, word] for word in range(size)], size))[2::4].sum()
    assert after_two + model.probs(side([[0, 1]], size))[2] == pytest.approx(1, abs=1e-5)
