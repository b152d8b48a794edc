"""Choose which of a model's artifacts to run: the one whose runtime is the fastest that works here."""

from importlib.util import find_spec

from mtkit.errors import DataError, UsageError
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.runtimes import cuda
from mtkit.models.artifacts import torch_artifact
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import Artifact


def choose_artifact(folder: ModelFolder, options: RuntimeOptions) -> Artifact:
    """On a GPU, torch comes first: CTranslate2's beam search waits for the GPU and copies its cache at every step."""
    listed = listed_artifact(folder, options)
    if options.runtime == listed.runtime or (options.runtime == "auto" and not _torch_may_suit(options)):
        return listed
    for_torch = torch_artifact(folder)
    if options.runtime == "auto":
        if for_torch and cuda.works_in_torch(f"cuda:{options.gpus(len(cuda.gpu_memories()))[0]}"):
            return for_torch
        return listed
    if options.runtime != "torch" or not for_torch:
        choices = f"{listed.runtime} and torch" if for_torch else listed.runtime
        raise UsageError(f"{folder.path} runs only on {choices}; drop --runtime")
    if not find_spec("torch"):
        raise UsageError("--runtime torch needs torch; run `pip install '.[train]'` in mtkit's source folder")
    return for_torch


def listed_artifact(folder: ModelFolder, options: RuntimeOptions) -> Artifact:
    """The one that the manifest lists. It needs no torch."""
    on_cpu_by_default = options.precision == "auto" and options.device_type != "cuda"
    artifact = folder.manifest.artifact_for("int8" if on_cpu_by_default else options.precision)
    if artifact is None:
        raise DataError(f"{folder.path} has no weights to translate with; copy or make the model again")
    return artifact


def _torch_may_suit(options: RuntimeOptions) -> bool:
    """Whether torch might suit, which this finds out without importing it."""
    if options.device == "cpu" or options.precision == "int8":
        return False
    return bool(cuda.gpu_memories() and find_spec("torch"))
