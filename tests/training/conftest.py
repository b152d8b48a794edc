import random

import pytest

ENGLISH = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
FRENCH = ["un", "deux", "trois", "quatre", "cinq", "six", "sept", "huit", "neuf", "dix"]


@pytest.fixture(scope="session")
def pairs():
    """Distinct strings of number words, which a tiny model learns in seconds."""
    draw = random.Random(0)
    rows = dict.fromkeys(tuple(draw.sample(range(10), draw.randint(3, 6))) for _ in range(700))
    return [tuple(" ".join(words[n] for n in row) for words in (ENGLISH, FRENCH)) for row in rows][:600]


@pytest.fixture(scope="session")
def small():
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "width": 32, "feed_forward": 64, "heads": 2}
    return sizes | {"batch_tokens": 256, "threads": 1, "device": "cpu", "dropout": 0.1}


@pytest.fixture
def request_for(tmp_path, pairs, small):
    pytest.importorskip("torch")
    from mtkit.recipes.training import Request
    from mtkit.streams import Source

    def build(name="model", *, data=None, dev=None, settings=(), languages=("en", "fr"), **options):
        options.setdefault("steps", 2)
        source, dev = Source.of(data or pairs[20:]), Source.of(dev or pairs[:20])
        return Request(languages, source, tmp_path / name, dev, settings=small | dict(settings), **options)

    return build
