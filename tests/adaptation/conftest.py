"""Two toy domains that share some words and disagree on others, so that adapting to one forgets the other."""

import random
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import write

from mtkit.streams import Source

SHARED = {"the": "le", "small": "petit", "house": "maison", "and": "et", "with": "avec", "water": "eau"}
# The parent has subwords for all of the domain's words. Learning to spell new ones would take many more steps.
GENERAL = SHARED | {"bank": "banque", "mouse": "souris", "spring": "printemps"}
GENERAL |= {"shore": "rive", "vole": "mulot", "origin": "source"}
DOMAIN = SHARED | {"bank": "rive", "mouse": "mulot", "spring": "source"}
SMALL = {"encoder_layers": 1, "decoder_layers": 1, "width": 32, "feed_forward": 64, "heads": 2, "batch_tokens": 256}
LOCAL = {"threads": 1, "device": "cpu", "dropout": 0.0}


def sentences(words, count, seed):
    draw = random.Random(seed)
    rows = list(dict.fromkeys(tuple(draw.sample(list(words), draw.randint(4, 6))) for _ in range(2 * count)))
    return [(" ".join(row), " ".join(map(words.get, row))) for row in rows[:count]]


@dataclass
class World:
    folder: Path
    general: list
    domain: list
    settings = SMALL | LOCAL
    local = LOCAL

    @property
    def parent(self):
        return self.folder / "parent"

    def source(self, name):
        return Source(self.folder / f"{name}.tsv")


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    pytest.importorskip("torch")
    from mtkit.recipes.training import Request, train

    made = World(tmp_path_factory.mktemp("world"), sentences(GENERAL, 700, 1), sentences(DOMAIN, 340, 2))
    for name, pairs in ("general", made.general), ("domain", made.domain):
        for suffix, part in ("", pairs[40:]), ("-dev", pairs[:40]):
            write(made.folder / f"{name}{suffix}.tsv", "".join(f"{source}\t{target}\n" for source, target in part))
    dev = made.source("general-dev")
    train(Request(("en", "fr"), made.source("general"), made.parent, dev, settings=made.settings, steps=400))
    return made
