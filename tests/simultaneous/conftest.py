"""Two tiny models that turn English number words into French ones, and SimulEval as the oracle."""

import random
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import pytest

from mtkit.streams import Source

WORDS = {
    **{"one": "un", "two": "deux", "three": "trois", "four": "quatre", "five": "cinq", "six": "six", "seven": "sept"},
    **{"eight": "huit", "nine": "neuf", "ten": "dix", "stop.": "fin."},
}
SETTINGS = {
    **{"encoder_layers": 1, "decoder_layers": 2, "width": 48, "feed_forward": 48, "heads": 2, "dropout": 0},
    **{"batch_tokens": 384, "warmup_steps": 20, "threads": 1, "device": "cpu", "max_length": 40},
    "augmentation": 0,
}


def draw_pairs(count, seed):
    draw = random.Random(seed)
    sentences = [[*draw.sample(list(WORDS)[:-1], draw.randint(1, 6)), "stop."] for _ in range(count)]
    return [(" ".join(words), " ".join(map(WORDS.get, words))) for words in sentences]


def train(folder, records, steps, **settings):
    pytest.importorskip("torch")
    from mtkit.recipes import training

    source, dev = Source.of(records), Source.of([("one one stop.", "un un fin.")])
    training.train(training.Request(["en", "fr"], source, folder, dev, steps=steps, settings=SETTINGS | settings))
    return folder


@pytest.fixture(scope="session")
def pairs():
    return draw_pairs(30, seed=1)


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """An ordinary model. It has seen unfinished sentences too, so that what it should write is known."""
    records = draw_pairs(3000, seed=0)
    records[::2] = [tuple(side.rpartition(" ")[0] for side in pair) for pair in records[::2]]
    # In a stream its source lacks the end token, which it never does in training. Dropout makes it rely less on that.
    return train(tmp_path_factory.mktemp("models") / "exported", records, 300, dropout=0.1)


@pytest.fixture(scope="session")
def causal(tmp_path_factory):
    """A simultaneous model with a history. Its "hello" is "salut" at the start of a document, and then "encore"."""
    records = [(*pair, f"talk {index // 2}") for index, pair in enumerate(draw_pairs(3000, seed=0))]
    for index in range(0, len(records), 5):
        source, target, document = records[index]
        records[index] = f"hello {source}", f"{'encore' if index % 2 else 'salut'} {target}", document
    return train(tmp_path_factory.mktemp("models") / "causal", records, 500, simultaneous=True, history=8)


@pytest.fixture(scope="session", params=["exported", "causal"])
def folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def simuleval():
    """Its evaluator package. Scoring text needs none of the libraries that it imports for speech and serving."""
    pytest.importorskip("simuleval", reason="run: pip install --no-deps simuleval==1.1.4")
    absent = [name for name in ("pandas", "textgrid", "requests") if not find_spec(name)]
    sys.modules.update({name: ModuleType(name) for name in absent})
    try:
        return import_module("simuleval.evaluator")
    finally:
        for name in absent:
            del sys.modules[name]
