"""onmt_train, pausing after each step for mtkit's orders. The arguments are onmt_train's own."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mtkit_patches  # noqa: F401

# isort: split
import mtkit_recurrent
import torch
from ctranslate2.converters import OpenNMTPyConverter
from mtkit_link import Link, to_ctranslate2
from onmt.bin import train
from onmt.trainer import Trainer
from onmt.utils import Statistics


class Batches:
    """OpenNMT-py's batches, from a given place on. Left alone, a resumed run would start at the first pair."""

    def __init__(self, source: Any, setup: dict[str, Any], place: list[int]) -> None:
        self.source, self.setup = source, setup
        self.bucket, self.taken = place

    def __iter__(self) -> Iterator[Any]:
        source, seed = self.source, self.setup["seed"]
        source.bucket_idx = self.bucket
        source.mixer = islice(source.mixer, self.bucket * source.bucket_size % self.setup["pairs"], None)
        # Its batching would silently skip a pair whose source is already in the batch, unless it is not training.
        source.batch_iter = partial(type(source).batch_iter, SimpleNamespace(task=None))
        source.random_shuffler = lambda batches: random.Random(f"{seed} {source.bucket_idx}").sample(
            batches, len(batches)
        )
        for batch, bucket in islice(source, self.taken, None):
            self.bucket, self.taken = bucket, self.taken + 1 if bucket == self.bucket else 1
            yield batch, bucket


def main() -> None:
    def convert(weights: str, folder: str) -> None:
        if link.setup["recurrent"]:
            mtkit_recurrent.export(weights, folder)
        else:
            to_ctranslate2(OpenNMTPyConverter, weights, folder)

    link = Link(convert, ("model", "generator"), "optim")
    stock_train, stock_step = Trainer.train, Trainer._gradient_accumulation
    batches: Batches

    def save(trainer: Any, path: str) -> None:
        written, _ = trainer.model_saver._save(trainer.optim.training_step - 1, trainer.model)
        Path(written).replace(path)
        Path(path).with_suffix(".json").write_text(json.dumps([batches.bucket, batches.taken]))

    def start(trainer: Any, source: Any, *others: Any, **options: Any) -> Any:
        nonlocal batches
        resumed = link.setup["checkpoint"]
        place = json.loads(Path(resumed).with_suffix(".json").read_text()) if resumed else [0, 0]
        batches = Batches(source, link.setup, place)
        table = trainer.model.encoder.embeddings.word_lut.weight
        link.place_vectors(table)
        link.freeze(table)
        link.wait(trainer.model, partial(save, trainer))
        return stock_train(trainer, batches, *others, **options)

    def step(trainer: Any, group: list[Any], normalization: int, total: Any, recent: Any) -> None:
        optimizer, counted = trainer.optim, Statistics()
        if link.rate is not None:
            optimizer.learning_rate = lambda: link.rate
        rate = optimizer.learning_rate()
        torch.manual_seed(link.setup["seed"] * 1_000_003 + optimizer.training_step)  # dropout survives a resume
        stock_step(trainer, group, normalization, counted, recent)
        total.update(counted, update_n_src_words=True)
        if decay := link.setup["weight_decay"]:  # OpenNMT-py's Adam has none
            for parameter in trainer.model.parameters():
                if parameter.requires_grad:
                    parameter.data.mul_(1 - rate * decay)
        link.wait(trainer.model, partial(save, trainer), loss=counted.xent(), tokens=counted.n_words, rate=rate)

    Trainer.train, Trainer._gradient_accumulation = start, step
    train.train(train._get_parser().parse_args())  # onmt_train itself ignores an option that it does not know


if __name__ == "__main__":
    main()
