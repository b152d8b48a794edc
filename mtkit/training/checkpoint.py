"""Training state and weights as safetensors files, so that nothing is ever unpickled."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mtkit.cache import library_path
from mtkit.errors import DataError, JobError
from mtkit.streams.files import atomic
from mtkit.training.batches import Position


@dataclass
class EngineState:
    """What an engine needs, in addition to its tensors, to resume exactly."""

    position: Position = (0, 0)
    loss_scale: float = 1.0  # above 1 only in fp16


def save(path: Path, tensors: Mapping[str, Tensor], state: EngineState | None = None) -> None:
    metadata = {"state": json.dumps(asdict(state))} if state else None
    with atomic(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode  # the library would make the file private
        try:
            save_file({name: tensor.cpu() for name, tensor in tensors.items()}, draft, metadata)
        except SafetensorError as error:
            raise JobError(f"cannot write {path} ({error}); free some disk space, and run the command again") from None
        draft.chmod(mode)
        with draft.open("rb") as file:
            os.fsync(file.fileno())


def load(path: Path, into: Mapping[str, Tensor]) -> EngineState:
    """Fill these tensors from the file, and return its state."""
    try:
        with safe_open(library_path(path), "pt") as file:
            for name, tensor in into.items():
                tensor.copy_(file.get_tensor(name).view(tensor.shape))
            return EngineState(**json.loads((file.metadata() or {}).get("state", "{}")))
    except (SafetensorError, OSError, RuntimeError, ValueError, TypeError) as error:
        raise DataError(f"{path} is missing or damaged ({error}); restore it, or train into a new folder") from None
