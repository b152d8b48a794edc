"""onmt_train, pausing after each step for mtkit's requests. The arguments are onmt_train's own."""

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
from mtkit_link import Link, exit_if_out_of_memory, to_ctranslate2
from onmt import train_single
from onmt.bin import train
from onmt.trainer import Trainer
from onmt.utils import Statistics, distributed


class Batches:
    """This process's batches, from where it stopped.

    By default, a resumed run would start at the first pair, and every node would read the same lines.
    """

    def __init__(self, source: Any, link: Link) -> None:
        self.source, self.link = source, link
        resumed = link.setup["checkpoint"]
        positions: list[int] = json.loads(Path(resumed).with_suffix(".json").read_text()) if resumed else [0, 0]
        same = len(positions) == 2 * link.processes  # otherwise the batches differ, and the bucket is restarted
        self.bucket, self.taken = positions[2 * link.rank :][:2] if same else (positions[0], 0)

    def save(self, checkpoint: str) -> None:
        positions = [number for position in self.link.gather([self.bucket, self.taken]) for number in position]
        if not self.link.rank:
            Path(checkpoint).with_suffix(".json").write_text(json.dumps(positions))

    def __iter__(self) -> Iterator[Any]:
        source, link, seed = self.source, self.link, self.link.setup["seed"]
        source.bucket_idx = self.bucket
        first = self.bucket * source.bucket_size * link.processes % link.setup["pairs"]
        source.mixer = islice(source.mixer, first + link.rank, None, link.processes)
        # Its batching would silently skip a pair whose source is already in the batch, unless it is not training.
        source.batch_iter = partial(type(source).batch_iter, SimpleNamespace(task=None))
        source.random_shuffler = lambda batches: random.Random(f"{seed} {source.bucket_idx}").sample(
            batches, len(batches)
        )
        for batch, bucket in islice(source, self.taken, None):
            self.bucket, self.taken = bucket, self.taken + 1 if bucket == self.bucket else 1
            yield batch, bucket


def enable_data_parallel(trainer: Any, link: Link) -> None:
    """Turn on the trainer's data parallelism. Its own launcher would do so only for GPUs."""
    trainer.n_gpu, trainer.gpu_rank = link.processes, link.rank
    distributed.all_gather_list = link.gather  # its own takes only CUDA tensors
    # It clears this buffer in every step; the default is 100 MB, whatever the model.
    size = min(100 << 20, sum(4 * parameter.numel() for parameter in trainer.model.parameters()))
    distributed.all_reduce_and_rescale_tensors = partial(distributed.all_reduce_and_rescale_tensors, buffer_size=size)


def main() -> None:
    def load(ckpt_path: str) -> Any:
        """After a transfer, rows belong to other pieces, and OpenNMT-py uses the checkpoint's vocabulary."""
        checkpoint, renamed = original_load(ckpt_path), link.setup["renamed"]
        for side in ("src", "tgt"):
            checkpoint["vocab"][side] = [renamed.get(piece, piece) for piece in checkpoint["vocab"][side]]
        return checkpoint

    def convert(weights: str, folder: str) -> None:
        if link.setup["recurrent"]:
            mtkit_recurrent.export(weights, folder)
        else:
            to_ctranslate2(OpenNMTPyConverter, weights, folder)

    link = Link(load, convert, ("model", "generator"), "optim")
    original_load, original_train, original_step = (
        train_single.load_checkpoint,
        Trainer.train,
        Trainer._gradient_accumulation,
    )
    batches: Batches

    def save(trainer: Any, path: str) -> None:
        written, _ = trainer.model_saver._save(trainer.optim.training_step - 1, trainer.model)
        if written:  # on rank 0
            Path(written).replace(path)
        batches.save(path)

    def start(trainer: Any, source: Any, *others: Any, **options: Any) -> Any:
        nonlocal batches
        batches = Batches(source, link)
        if link.processes > 1:
            enable_data_parallel(trainer, link)
        # The trainer catches what these three raise, so each needs the guard itself.
        for owner, method in (trainer.model, "forward"), (trainer.train_loss, "forward"), (trainer.optim, "backward"):
            setattr(owner, method, exit_if_out_of_memory()(getattr(owner, method)))
        table = trainer.model.encoder.embeddings.word_lut.weight
        link.init_pretrained_embeddings(table)
        link.initialise_new_rows(table)
        link.freeze(table)
        link.wait(trainer.model, partial(save, trainer))
        return original_train(trainer, batches, *others, **options)

    def step(trainer: Any, group: list[Any], normalization: int, total: Any, recent: Any) -> None:
        optimizer, statistics = trainer.optim, Statistics()
        if link.learning_rate is not None:
            optimizer.learning_rate = lambda: link.learning_rate
        learning_rate = optimizer.learning_rate()
        step_seed = optimizer.training_step * link.processes + link.rank
        torch.manual_seed(link.setup["seed"] * 1_000_003 + step_seed)  # the same dropout after resuming
        # It divides by the tokens of all processes and again by their number, which would loosen clip_norm.
        with exit_if_out_of_memory():
            original_step(trainer, group, normalization / link.processes, statistics, recent)
        total.update(statistics, update_n_src_words=True)
        if decay := link.setup["weight_decay"]:  # OpenNMT-py's Adam has none
            for parameter in trainer.model.parameters():
                if parameter.requires_grad:
                    parameter.data.mul_(1 - learning_rate * decay)
        by_rank = link.gather(statistics)
        loss, tokens = sum(part.loss for part in by_rank), sum(part.n_words for part in by_rank)
        link.wait(trainer.model, partial(save, trainer), loss=loss / tokens, tokens=tokens, learning_rate=learning_rate)

    train_single.load_checkpoint = load
    Trainer.train = start
    Trainer._gradient_accumulation = step
    train.train(train._get_parser().parse_args())  # onmt_train itself ignores an option that it does not know


if __name__ == "__main__":
    main()
