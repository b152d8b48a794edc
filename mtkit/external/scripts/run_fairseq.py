"""fairseq-train, pausing after each step for mtkit's requests. The arguments are fairseq-train's own."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import mtkit_patches  # noqa: F401

# isort: split
import torch
from ctranslate2.converters import FairseqConverter
from fairseq import checkpoint_utils
from fairseq.data.iterators import EpochBatchIterator
from fairseq.trainer import Trainer
from fairseq_cli import train
from mtkit_link import Link, exit_if_out_of_memory, to_ctranslate2


def main() -> None:
    converter = partial(FairseqConverter, data_dir="data")
    load = partial(torch.load, map_location="cpu")
    link = Link(load, partial(to_ctranslate2, converter), ("model",), "last_optimizer_state")
    original_load, original_step = checkpoint_utils.load_checkpoint, Trainer.train_step
    original_seek, original_build = EpochBatchIterator.load_state_dict, Trainer._build_optimizer
    outcome: dict[str, float] = {}

    def save(trainer: Any, batches: Any, path: str) -> None:
        trainer.consolidate_optimizer()
        trainer.save_checkpoint(path, {"train_iterator": batches.state_dict(), "val_loss": None})

    def seek(batches: Any, position: dict[str, Any]) -> None:
        if position["iterations_in_epoch"] >= len(batches):  # with another number of processes, an epoch may be shorter
            position = {**position, "epoch": position["epoch"] + 1, "iterations_in_epoch": 0}
        original_seek(batches, position)

    def build_optimizer(trainer: Any) -> None:
        """Set the embeddings now: a parent's are loaded, and an fp16 optimiser has yet to take its own copy."""
        table = trainer.get_model().encoder.embed_tokens.weight
        link.init_pretrained_embeddings(table)
        link.initialise_new_rows(table)
        original_build(trainer)

    def load_checkpoint(config: Any, trainer: Any, **options: Any) -> Any:
        extra, batches = original_load(config, trainer, **options)
        link.freeze(trainer.get_model().encoder.embed_tokens.weight)
        link.wait(trainer.model, partial(save, trainer, batches))
        return extra, batches

    def train_step(trainer: Any, samples: list[Any]) -> Any:
        if link.learning_rate is not None:
            trainer.optimizer.set_lr(link.learning_rate)
        learning_rate = float(trainer.get_lr())
        try:
            with exit_if_out_of_memory():
                logged = original_step(trainer, samples, raise_oom=True)
        except FloatingPointError:
            logged = {"loss": math.nan}
        if logged is not None:  # None: fp16 overflowed, and fairseq skipped the step
            tokens = sum(link.gather(sum(sample["ntokens"] for sample in samples if sample)))
            outcome.update(loss=float(logged["loss"]) * math.log(2), tokens=tokens, learning_rate=learning_rate)
        return logged

    def validate_and_save(config: Any, trainer: Any, task: Any, batches: Any, *others: Any) -> Any:
        if outcome:
            link.wait(trainer.model, partial(save, trainer, batches), **outcome)
            outcome.clear()
        return [None], False

    checkpoint_utils.load_checkpoint = load_checkpoint
    Trainer.train_step = train_step
    train.validate_and_save = validate_and_save
    EpochBatchIterator.load_state_dict = seek
    Trainer._build_optimizer = build_optimizer
    train.cli_main()


if __name__ == "__main__":
    main()
