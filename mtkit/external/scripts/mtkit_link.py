"""The toolkit's end of the line to mtkit: between two steps, it waits here and carries out orders."""

from __future__ import annotations

import inspect
import json
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import distributed

_PATIENCE = timedelta(minutes=30)  # with another process, at the start or within a step


def to_ctranslate2(converter: Callable[..., Any], weights: str, folder: str) -> None:
    # Only recent converters ask for leave to unpickle.
    leave = {"unsafe_deserialization"} & set(inspect.signature(converter).parameters)
    converter(weights, **dict.fromkeys(leave, True)).convert(folder, quantization="float32", force=True)


@contextmanager
def exit_if_out_of_memory() -> Iterator[None]:
    """Both toolkits would skip a batch that does not fit: silently, and for ever if none does."""
    try:
        yield
    except RuntimeError as error:
        if "out of memory" in str(error) or "can't allocate memory" in str(error):
            sys.exit("error: out of memory; lower batch_tokens and raise accumulate by the same factor")
        raise


class Link:
    """One JSON object a line, each way. `setup` is the first that mtkit sends."""

    def __init__(
        self, load: Callable[[str], Any], convert: Callable[[str, str], None], weights: tuple[str, ...], optimizer: str
    ) -> None:
        """`load` reads a checkpoint, of which `weights` and `optimizer` are keys; `convert` exports one."""
        # A scheduler warns every process, but mtkit needs this one to end its step and save. mtkit then kills it.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self._load, self._convert, self._weights, self._optimizer = load, convert, weights, optimizer
        self._line = socket.socket(fileno=int(os.environ["MTKIT_LINK"])).makefile("rw", encoding="utf-8")
        self.setup = json.loads(self._line.readline())
        self.rate: float | None = None  # for the next step; None leaves it to the toolkit
        self._frozen: list[tuple[torch.Tensor, Any, torch.Tensor]] = []  # a table, its rows and their values
        gpu = self.setup["device"] != "cpu" and torch.cuda.is_available()
        self.device = "cuda" if gpu else "cpu"
        if self.setup["needs_gpu"] and not gpu:
            sys.exit("error: device cuda and precision fp16 need a GPU, and this environment's torch finds none")
        sys.argv += self.setup["gpu_arguments" if gpu else "cpu_arguments"]
        self.rank, self.processes = int(os.environ.get("RANK", 0)), self.setup["processes"]
        if self.processes > 1:
            self._join("nccl" if gpu else "gloo")

    def _join(self, backend: str) -> None:
        """Meet through a file: the toolkits' own way would take a further port, open on every interface."""
        store = distributed.FileStore(self.setup["meeting"], self.processes)
        store.set_timeout(_PATIENCE)
        if not self.rank:
            store.set("backend", backend)
        if store.get("backend").decode() != backend:
            sys.exit("error: only some of the processes have a GPU; start one for each GPU, or use --set device=cpu")
        distributed.init_process_group(
            backend, store=store, rank=self.rank, world_size=self.processes, timeout=_PATIENCE
        )

    def gather(self, value: Any, **_: object) -> list[Any]:
        """The value of each process, by rank."""
        values = [value] * self.processes
        if self.processes > 1:
            distributed.all_gather_object(values, value)
        return values

    def place_vectors(self, table: torch.Tensor) -> None:
        """Start a new model's embeddings from the pretrained vectors, as long as the rows that were there."""
        if self.setup["vectors"] and not self.setup["checkpoint"]:
            file = np.load(self.setup["vectors"])
            table.data[file["rows"]] = torch.from_numpy(file["vectors"]).to(table) * table.data.norm(dim=1).mean()

    def initialise_new_rows(self, table: torch.Tensor) -> None:
        """After a transfer, give each new piece a random embedding of the mean length.

        The row that it inherits stands for an unrelated piece, which takes longer to unlearn than noise does.
        """
        rows = self.setup["new_rows"]
        if rows and not self.setup["checkpoint"] and not self.setup["freeze_embeddings"]:
            random = np.random.default_rng(self.setup["seed"] % 2**31)  # the same in every process
            directions = torch.nn.functional.normalize(torch.from_numpy(random.normal(size=table[rows].shape)))
            table.data[rows] = directions.to(table) * table.data.norm(dim=1).mean()

    def freeze(self, table: torch.Tensor) -> None:
        """If the job says so, keep the pretrained rows, or all of a parent's, as they are now."""
        if self.setup["freeze_embeddings"]:
            rows = np.load(self.setup["vectors"])["rows"] if self.setup["vectors"] else slice(None)
            self._frozen.append((table, rows, table.data[rows].clone()))

    def wait(self, model: torch.nn.Module, save: Callable[[str], None], **answer: object) -> None:
        """Answer the last order, and obey further ones until a step is asked for."""
        for table, rows, values in self._frozen:
            table.data[rows] = values
        while True:
            print(json.dumps(answer), file=self._line, flush=True)
            order = json.loads(self._line.readline())
            if order["do"] == "step":
                self.rate = order["rate"]
                return
            if order["do"] == "save":
                answer = {"finite": all(parameter.isfinite().all() for parameter in model.parameters())}
                if answer["finite"]:
                    save(order["path"])
            elif order["do"] == "export":
                self._export(order["checkpoints"], order["weights"], order["folder"])
                answer = {}
            else:
                answer = {package: version(package) for package in order["packages"]} | {"device": self.device}

    def _export(self, checkpoints: dict[str, float], weights: str, folder: str) -> None:
        """Write the weighted mean of the checkpoints, as one of the toolkit's own and for mtkit to search."""
        *others, last = checkpoints
        mean, total = self._load(last), checkpoints[last]
        mean.pop(self._optimizer, None)
        for path in others:
            other = self._load(path)
            total += checkpoints[path]
            for part in self._weights:
                for name, tensor in mean[part].items():
                    # Not in place: tied embeddings share their memory.
                    mean[part][name] = tensor.float().lerp(other[part][name].float(), checkpoints[path] / total)
        torch.save(mean, weights)
        self._convert(weights, folder)
