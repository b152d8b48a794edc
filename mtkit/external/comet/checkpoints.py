"""Find the checkpoint that a name stands for, and identify it by its content."""

import hashlib
import os
import re
import zipfile
from pathlib import Path

from mtkit.errors import DataError, UsageError
from mtkit.external.comet.cache import Cache
from mtkit.streams.files import errors_named

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\S+)?", re.ASCII)
_FORMS = "name a .ckpt file, its model's folder, or a model on the hub such as Unbabel/wmt22-comet-da"


def hub_name(name: str) -> str | None:
    """`ORG/NAME` or `ORG/NAME@REVISION`, if that is meant rather than a path. The prefix `hf:` leaves no doubt."""
    # A mistyped path is not sent to the hub.
    if name.endswith(".ckpt") or os.path.lexists(name.partition("/")[0]):
        return None
    name = name.removeprefix("hf:")
    return name if _HUB_NAME.fullmatch(name) else None


def find_checkpoint(name: str) -> Path:
    """The absolute path of the checkpoint file that `name` is or holds."""
    path = Path(os.path.abspath(name))  # noqa: PTH100  (links stay, as the hub's cache is made of them)
    if not name or not os.path.exists(path):  # noqa: PTH110
        raise UsageError(f"there is no COMET model {name!r}; {_FORMS}")
    if path.is_dir():
        found = sorted([*path.glob("checkpoints/*.ckpt"), *path.glob("*.ckpt")])
        if not found:
            raise UsageError(f"{name} holds no COMET checkpoint; {_FORMS}")
        if len(found) > 1:
            raise UsageError(f"{name} holds {len(found)} checkpoints; name one, such as {found[-1]}")
        path = found[0]
    if not path.is_file() or not zipfile.is_zipfile(path):
        raise DataError(f"{path} is not a PyTorch checkpoint, or is incomplete; copy or download it again")
    for candidate in path, path.resolve():
        if settings_file(candidate).is_file():
            return candidate
    raise DataError(f"{settings_file(path)} is missing; COMET needs MODEL/hparams.yaml and MODEL/checkpoints/NAME.ckpt")


def settings_file(checkpoint: Path) -> Path:
    return checkpoint.parent.parent / "hparams.yaml"


def sha256(path: Path, cache: Cache) -> str:
    """The hash of a file's content. A checkpoint has gigabytes, so it is read again only when it has changed."""
    with errors_named(path), path.open("rb") as file:
        status = os.fstat(file.fileno())
        key = ("file", str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if not (digest := cache.get(key)):
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            cache.update({key: digest})
    return digest
