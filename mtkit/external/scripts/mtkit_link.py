"""The toolkit's end of the socket to mtkit. Between two steps, it waits here and executes mtkit's requests."""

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

_TIMEOUT = timedelta(minutes=30)  # of a wait for another process, at the start or within a step


def to_ctranslate2(converter: Callable[..., Any], weights: str, folder: str) -> None:
    # Only recent converters need permission to unpickle.
    permission = {"unsafe_deserialization"} & set(inspect.signature(converter).parameters)
    converter(weights, **dict.fromkeys(permission, True)).convert(folder, quantization="float32", force=True)


@contextmanager
def exit_if_out_of_memory() -> Iterator[None]:
    """Both toolkits would skip a batch that does not fit: silently, and for ever if none does."""
    try:
        yield
    except RuntimeError as error:
        if "out of memory" in str(error) or "can't allocate memory" in str(error):
            remedy = "lower batch_tokens and raise accumulate by the same factor"
            print(f"error: out of memory; {remedy}", file=sys.stderr, flush=True)
            os._exit(1)  # a normal exit can abort in the toolkit's data loading thread, which hides the cause
        raise


class Link:
    """One JSON object a line, each way. `setup` is the first that mtkit sends."""

    def __init__(
        self, load: Callable[[str], Any], convert: Callable[[str, str], None], weights: tuple[str, ...], optimizer: str
    ) -> None:
        """`load` reads a checkpoint, of which `weights` and `optimizer` are keys; `convert` exports one."""
        # A job scheduler signals every process, but this one must finish its step and save. mtkit then kills it.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self._load, self._convert, self._weights, self._optimizer = load, convert, weights, optimizer
        self._socket = socket.socket(fileno=int(os.environ["MTKIT_LINK"])).makefile("rw", encoding="utf-8")
        self.setup = json.loads(self._socket.readline())
        self.learning_rate: float | None = None  # for the next step; None leaves it to the toolkit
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
        """Rendezvous through a file: the toolkits' own method would use another port, open on every interface."""
        store = distributed.FileStore(self.setup["rendezvous"], self.processes)
        store.set_timeout(_TIMEOUT)
        if not self.rank:
            store.set("backend", backend)
        if store.get("backend").decode() != backend:
            sys.exit("error: only some of the processes have a GPU; start one for each GPU, or use --set device=cpu")
        distributed.init_process_group(
            backend, store=store, rank=self.rank, world_size=self.processes, timeout=_TIMEOUT
        )

    def gather(self, value: Any, **_: object) -> list[Any]:
        """The value of each process, by rank."""
        values = [value] * self.processes
        if self.processes > 1:
            distributed.all_gather_object(values, value)
        return values

    def init_pretrained_embeddings(self, table: torch.Tensor) -> None:
        """Start a new model's embeddings from the pretrained vectors, scaled to the mean norm of its rows."""
        if self.setup["vectors"] and not self.setup["checkpoint"]:
            file = np.load(self.setup["vectors"])
            table.data[file["rows"]] = torch.from_numpy(file["vectors"]).to(table) * table.data.norm(dim=1).mean()

    def initialise_new_rows(self, table: torch.Tensor) -> None:
        """After a transfer, give each new piece a random embedding of the mean norm.

        The row that it inherits belongs to an unrelated piece, which takes longer to unlearn than noise does.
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

    def wait(self, model: torch.nn.Module, save: Callable[[str], None], **reply: object) -> None:
        """Reply to the last request, and execute further ones until a step is requested."""
        for table, rows, values in self._frozen:
            table.data[rows] = values
        while True:
            print(json.dumps(reply), file=self._socket, flush=True)
            request = json.loads(self._socket.readline())
            if request["do"] == "step":
                self.learning_rate = request["learning_rate"]
                return
            if request["do"] == "save":
                reply = {"finite": all(parameter.isfinite().all() for parameter in model.parameters())}
                if reply["finite"]:
                    save(request["path"])
            elif request["do"] == "export":
                self._export(request["checkpoints"], request["weights"], request["folder"])
                reply = {}
            else:
                reply = {package: version(package) for package in request["packages"]} | {"device": self.device}

    def _export(self, checkpoints: dict[str, float], weights: str, folder: str) -> None:
        """Write the weighted mean of the checkpoints, both in the toolkit's format and as an export."""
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
