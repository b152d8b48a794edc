"""The toolkit's end of the line to mtkit: between two steps, it waits here and carries out orders."""

from __future__ import annotations

import inspect
import json
import os
import socket
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import torch


class Link:
    """One JSON object a line, each way. `setup` is the first that mtkit sends."""

    def __init__(self, convert: Callable[..., Any], weights: tuple[str, ...], optimizer: str) -> None:
        """`weights` and `optimizer` are keys of a checkpoint; `convert` opens one for CTranslate2."""
        self._convert, self._weights, self._optimizer = convert, weights, optimizer
        self._line = socket.socket(fileno=int(os.environ["MTKIT_LINK"])).makefile("rw", encoding="utf-8")
        self.setup = json.loads(self._line.readline())
        self.rate: float | None = None  # for the next step; None leaves it to the toolkit
        gpu = self.setup["device"] != "cpu" and torch.cuda.is_available()
        if self.setup["needs_gpu"] and not gpu:
            sys.exit("error: device cuda and precision fp16 need a GPU, and this environment's torch finds none")
        sys.argv += self.setup["gpu_arguments" if gpu else "cpu_arguments"]

    def wait(self, model: torch.nn.Module, save: Callable[[str], None], **answer: object) -> None:
        """Answer the last order, and obey further ones until a step is asked for."""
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
                answer = {package: version(package) for package in order["packages"]}

    def _export(self, checkpoints: dict[str, float], weights: str, folder: str) -> None:
        """Write the weighted mean of the checkpoints, as one of the toolkit's own and for CTranslate2."""
        *others, last = checkpoints
        mean, total = torch.load(last, map_location="cpu"), checkpoints[last]
        mean.pop(self._optimizer, None)
        for path in others:
            other = torch.load(path, map_location="cpu")
            total += checkpoints[path]
            for part in self._weights:
                for name, tensor in mean[part].items():
                    # Not in place: tied embeddings share their memory.
                    mean[part][name] = tensor.float().lerp(other[part][name].float(), checkpoints[path] / total)
        torch.save(mean, weights)
        # Only recent converters ask for leave to unpickle.
        leave = {"unsafe_deserialization"} & set(inspect.signature(self._convert).parameters)
        self._convert(weights, **dict.fromkeys(leave, True)).convert(folder, quantization="float32", force=True)
