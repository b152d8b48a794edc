"""The cache of converted models."""

import hashlib
import re
from pathlib import Path

from mtkit.cache import cache_folder
from mtkit.errors import UsageError, require
from mtkit.models.folder import ModelFolder
from mtkit.streams.files import atomic
from mtkit.streams.locks import waiting_for_lock

LAYOUT = 2  # increase it when the conversion changes, so that cached models are converted again
_HUB_NAME = re.compile(r"(?P<name>(\w[\w.-]*/)?\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?", re.ASCII)
_MODEL_FILES = (".json", ".safetensors", ".bin", ".spm", ".model")


def from_hub(name: str) -> ModelFolder:
    """`ORG/NAME` or `ORG/NAME@REVISION`. Once it is converted, the hub is not asked again."""
    if not (match := _HUB_NAME.fullmatch(name)):
        raise UsageError(f"hf:{name} is not a hub name such as hf:google-t5/t5-small; name a folder without hf:")
    return _converted(match["name"], match["revision"], stamp="")


def from_folder(path: Path) -> ModelFolder:
    """A local Transformers folder, converted again whenever one of its model files has changed."""
    files = {file.name: file.stat() for file in sorted(path.iterdir()) if file.suffix in _MODEL_FILES}
    # The change time moves even when a copy keeps size and modification time.
    stamp = _digest([(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in files.items()])
    return _converted(path.resolve(), None, stamp)


def _converted(model: str | Path, revision: str | None, stamp: str) -> ModelFolder:
    path = cache_folder("pretrained", f"{Path(model).name[:40]}-{_digest((LAYOUT, str(model), revision))}")
    if folder := _current(path, stamp):
        return folder
    path.parent.mkdir(parents=True, exist_ok=True)
    with waiting_for_lock(path.with_name(f".{path.name}.lock")):  # commands started together share one conversion
        if not _current(path, stamp):
            require("torch", "pretrained")
            require("transformers", "pretrained")
            from mtkit.models.pretrained.conversion import convert

            with atomic(path) as draft:
                convert(model, revision, stamp, draft)
        return ModelFolder.open(path)


def _current(path: Path, stamp: str) -> ModelFolder | None:
    folder = ModelFolder.open(path) if (path / "model.json").is_file() else None
    return folder if folder and folder.manifest.upstream and folder.manifest.upstream.stamp == stamp else None


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
