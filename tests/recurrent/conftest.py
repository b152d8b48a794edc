"""Number words, English to French, which a tiny model learns in seconds."""

import random

import numpy as np
import pytest
from support import write

from mtkit.recipes.training import Request, train
from mtkit.streams import Source

ENGLISH = ["one", "two", "three", "four", "five", "six", "seven", "eight"]
FRENCH = ["un", "deux", "trois", "quatre", "cinq", "six", "sept", "huit"]
SMALL = {"architecture": "lstm", "encoder_layers": 1, "decoder_layers": 1, "width": 32, "vocab_size": 400}
SMALL |= {"batch_tokens": 256, "threads": 1, "device": "cpu", "dropout": 0.05, "augmentation": 0}


@pytest.fixture(scope="session")
def numbers():
    draw = random.Random(0)
    rows = dict.fromkeys(tuple(draw.sample(range(8), draw.randint(3, 5))) for _ in range(600))
    return [tuple(" ".join(words[n] for n in row) for words in (ENGLISH, FRENCH)) for row in rows]


@pytest.fixture(scope="session")
def fit(numbers):
    """Train into a folder, with the first 20 pairs as the dev set."""
    pytest.importorskip("torch")

    def run(output, steps, settings=(), **options):
        source, dev = Source.of(numbers[20:]), Source.of(numbers[:20])
        return train(
            Request(["en", "fr"], source, output, dev, settings=SMALL | dict(settings), steps=steps, **options)
        )

    return run


@pytest.fixture(scope="session")
def vector_file(tmp_path_factory):
    """Vectors of 32 dimensions for the English words, and the file that holds them."""
    vectors = dict(zip(ENGLISH, np.random.default_rng(0).normal(size=(8, 32)).round(3), strict=True))
    rows = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in vectors.items())
    return vectors, write(tmp_path_factory.mktemp("vectors") / "en.vec", f"8 32\n{rows}")
