"""Preparing a corpus: its result does not depend on the workers, and samples stay within their bounds."""

import random
from itertools import chain

import pytest

from mtkit.models.config import Settings
from mtkit.recipes.training import Part, Request, copies, data, encoding, normalising
from mtkit.streams import Source, parallel
from mtkit.text.preprocessor import Preprocessor

SPACES = ["", "", "", " ", "\xa0", "\u3000 ", "\x1f", "\u2003"]


def messy_pairs(count, seed=1):
    draw = random.Random(seed)

    def side(number):
        words = [f"{draw.choice('aé犬«')}{number}x{draw.randrange(30)}»" for _ in range(draw.randrange(6))]
        return draw.choice(SPACES) + " ".join(words) + draw.choice(SPACES)

    return [(side(number), side(number), f"document{number // 7}") for number in range(count)]


def read(folder, part, **options):
    folder.mkdir(exist_ok=True)
    return data.read(Request(("en", "fr"), None, folder, corpora=[part], check_columns=False, **options), folder, print)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("columns", [2, 3])
def test_the_copy_has_the_stripped_sides_of_each_whole_pair(tmp_path, reverse, columns):
    rows = [row[:columns] for row in messy_pairs(500)]
    text = read(tmp_path, Part(Source.of(rows), reverse=reverse), dev=Source.of([("x", "y")]))
    stripped = [(source.strip(), target.strip()) for source, target, *_ in rows]
    expected = [pair[::-1] if reverse else pair for pair in stripped if all(pair)]
    assert list(text.pairs.records()) == expected
    assert text.report.dropped == {"empty": len(rows) - len(expected)}
    assert text.hashes()["train"][0]["pairs"] == data.file_hash(text.parts[0].file)


@pytest.mark.parametrize("size", [1, 10, 333, 10**6])
def test_ranges_cover_each_line_once(tmp_path, size):
    (copy,) = read(tmp_path, Part(Source.of(messy_pairs(100)))).parts
    assert b"".join(copy.read(byte_range).data for byte_range in copy.ranges(size)) == copy.file.read_bytes()


def test_subwords_are_learnt_from_a_share_of_all_the_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(normalising, "_SAMPLE_RUN_BYTES", 200)
    rows = [(f"source {number}", f"{number}") for number in range(5000)]
    text = read(tmp_path, Part(Source.of(rows)), dev=Source.of([("x", "y")]))
    sample = normalising.NormalizedSource(text.parts, "en", Settings(threads=1), share=0.1)
    numbers = [int(target) for _, target in sample.records()]
    assert len(numbers) == pytest.approx(500, rel=0.1)
    assert {number // 500 for number in numbers} == set(range(10))


@pytest.mark.parametrize("history", [0, 10])
def test_any_number_of_workers_gives_the_same_corpus(tmp_path, monkeypatch, history):
    monkeypatch.setattr(parallel, "WARM_UP", -1)
    for module in (copies, encoding):
        monkeypatch.setattr(module, "BLOCK_BYTES", 2000)
    file = tmp_path / "pairs.tsv"
    file.write_text("".join("\t".join(row) + "\n" for row in messy_pairs(1000)), encoding="utf-8")
    results = []
    for workers in (1, 3):
        folder = tmp_path / str(workers)
        settings = {"threads": workers, "history": history, "augmentation": 1.0}
        text = read(folder, Part(Source(file, columns=3, block_bytes=1000 * workers)), settings=settings)
        sample = normalising.NormalizedSource(text.parts, "en", Settings(**settings))
        tokenizer = Preprocessor.learn(sample, ("en", "fr"), folder / "subwords", vocab_size=400)
        encoding.encode(text, tokenizer, Settings(**settings), folder / "ids", print)
        files = sorted(chain(folder.rglob("*.bin"), folder.rglob("*.model")))
        assert len(files) == 5
        results.append((text.dev, text.hashes(), text.report.dropped, [path.read_bytes() for path in files]))
    assert results[0] == results[1]
