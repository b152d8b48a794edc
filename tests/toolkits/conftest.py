"""Tiny jobs for the real toolkits: number words, English to French, word for word."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import mtkit, write

from mtkit.backends import get_backend
from mtkit.models.folder import ModelFolder
from mtkit.recipes import training
from mtkit.streams import Source

# A toolkit would read the last three as a feature mark, its padding and a dictionary flag.
WORDS = {
    **{"one": "un", "two": "deux", "three": "trois", "four": "quatre", "five": "cinq", "six": "six", "summer": "été"},
    **{"bar": "￨", "blank": "<blank>", "flag": "#fairseq:overwrite"},
}
SETTINGS = {
    **{"encoder_layers": 1, "decoder_layers": 1, "width": 32, "feed_forward": 64, "heads": 2, "vocab_size": 400},
    **{"batch_tokens": 256, "accumulate": 2, "learning_rate": 0.01, "warmup_steps": 40, "threads": 1},
    **{"dropout": 0.02, "activation": "gelu", "weight_decay": 0.01, "device": "cpu"},
}


@dataclass
class Task:
    backend: str
    folder: Path
    dev: list

    def command(self, output, *more, **settings):
        """The arguments of `mtkit train`."""
        chosen = [word for name, value in (SETTINGS | settings).items() for word in ("--set", f"{name}={value}")]
        files = [self.folder / "train.tsv", "--dev", self.folder / "dev.tsv", "-o", output]
        return ["train", "en", "fr", *files, "--backend", self.backend, *chosen, *more]

    def request(self, output, settings=None, **options):
        source, dev = Source(self.folder / "train.tsv"), Source(self.folder / "dev.tsv")
        chosen = SETTINGS | (settings or {})
        return training.Request(["en", "fr"], source, output, dev, self.backend, settings=chosen, **options)

    def train(self, output, settings=None, **options):
        training.train(self.request(output, settings, **options))
        return self.metrics(output)

    @staticmethod
    def metrics(model):
        file = model / "metrics.jsonl"
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []

    @staticmethod
    def manifest(model):
        return ModelFolder.open(model).manifest


@pytest.fixture(scope="session", params=["fairseq", "opennmt"])
def task(request, tmp_path_factory):
    if (state := get_backend(request.param).state()) != "ready":
        pytest.skip(f"needs the real toolkit; run: {state}")
    draw = random.Random(1)
    sentences = dict.fromkeys(tuple(draw.sample(list(WORDS), draw.randint(3, 5))) for _ in range(800))
    pairs = [(" ".join(words), " ".join(map(WORDS.get, words))) for words in sentences]
    # The toolkits' option parsers would trip over this name.
    folder = tmp_path_factory.mktemp(request.param) / "it's a ${x}: 100% é"
    folder.mkdir()
    for name, part in ("dev", pairs[:30]), ("train", pairs[30:]):
        write(folder / f"{name}.tsv", "".join(f"{source}\t{target}\n" for source, target in part))
    return Task(request.param, folder, pairs[:30])


@pytest.fixture(scope="session")
def trained(task):
    """A model that has learnt the task."""
    model = task.folder / "model"
    mtkit(*task.command(model, "--steps", 300, validate_every=50, average_checkpoints=2))
    return model
