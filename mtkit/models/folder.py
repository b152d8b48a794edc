"""The model folder: complete, movable, and versioned."""

import hashlib
import json
import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
from xxhash import xxh3_64

from mtkit.errors import DataError, UsageError
from mtkit.models import format1
from mtkit.models.config import check_settings
from mtkit.models.manifest import FORMAT, Manifest
from mtkit.models.remote import refuse_remote
from mtkit.streams import stored

EXPORT_FILE = ".mtkit-export.json"  # the checksums of an exported folder, which show what may be replaced
MANIFEST_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"  # in the weights folder of a model that needs no pickle


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        file = path / MANIFEST_FILE
        if not file.is_file():
            refuse_remote(path)
            if (path / EXPORT_FILE).exists():
                raise DataError(f"{path} is an export, for use without mtkit; name the model that it was made from")
            raise DataError(f"{path} is not a model folder: it has no model.json; `mtkit train` makes one")
        content = stored.read_json(file, FORMAT)
        with stored.damage_reported(file):
            manifest = msgspec.convert(format1.upgrade(content, path) if content["format"] == 1 else content, Manifest)
            try:
                check_settings(asdict(manifest.config))
            except UsageError as error:
                raise ValueError(str(error)) from None
        return cls(path, manifest)

    def changed(self, **fields: Any) -> "ModelFolder":
        """The same folder with other values in its manifest. Nothing is written."""
        return ModelFolder(self.path, msgspec.structs.replace(self.manifest, **fields))

    def save(self) -> None:
        """Write model.json, with the checksums of a finished model's files as they are now."""
        if self.manifest.finished:
            artifacts = (self.path / artifact.path for artifact in self.manifest.artifacts.values())
            parts = dict.fromkeys([self.preprocessing, self.weights, *artifacts])
            files = (file for part in parts for file in files_in(part) if file.is_file())
            self.manifest.checksums = {self._relative(file): _checksum(file) for file in files}
        stored.save(self.manifest, self.path / MANIFEST_FILE)

    def fingerprint(self) -> str:
        """Identifies this model in this direction. It does not depend on the version of mtkit that reads it."""
        content = json.loads((self.path / MANIFEST_FILE).read_bytes()) | {"languages": self.manifest.languages}
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def verify(self, *parts: Path) -> None:
        """Refuse these files and folders unless they are as training left them: libraries crash on damaged ones.

        A link may lead out of the folder only to the content that its checksum names, as in a cache or an annex.
        """
        checksums, root = self.manifest.checksums, self.path.resolve()
        for part in parts:
            expected = {name for name in checksums if name.startswith(f"{self._relative(part)}/")}
            for file in files_in(part):
                name = self._relative(file)
                if not file.is_file() or not (name in checksums or file.resolve().is_relative_to(root)):
                    raise DataError(f"cannot load {file}: it is not a plain file of the folder; copy it with `cp -RL`")
                if name in checksums and checksums[name] != _checksum(file):
                    raise DataError(
                        f"cannot load {file}: it is damaged, or has changed since training ended; copy or make the "
                        "model again, or if you changed it on purpose, delete its checksum from model.json"
                    )
                expected.discard(name)
            if expected:
                raise DataError(f"cannot load {self.path}: {min(expected)!r} is missing; copy or make the model again")

    def require_finished(self) -> None:
        if not self.manifest.finished:
            # A distillation may have been stopped before its student had a checkpoint.
            other = "" if self.manifest.job.recipe == "distill" else f", or {self.how_to_finish()}"
            raise DataError(f"{self.path} has not finished training; run its command again to resume{other}")

    @property
    def can_finish_alone(self) -> bool:
        """Can `train --finish` end this run? Some kinds of fine-tuning also need the parent or the test set."""
        config = self.manifest.config
        needs_parent = config.trains != "all" or config.blend < 1 or config.keep_gain > 0
        return not needs_parent and self.manifest.job.recipe not in ("finetune", "distill")

    def how_to_finish(self) -> str:
        if self.can_finish_alone:
            return f"finish it from its best checkpoint with `mtkit train --finish -o {shlex.quote(str(self.path))}`"
        return "run that command with `--steps 1` to finish it from its best checkpoint"

    @property
    def preprocessing(self) -> Path:
        """The tokenizer's files."""
        return self.path / "preprocessing"

    @property
    def weights(self) -> Path:
        """The backend's own final weights, from which a child model starts."""
        return self.path / "weights"

    @property
    def phrase(self) -> Path:
        """The folder of a phrase-based model, if the manifest has a `combination`."""
        return self.path / "phrase"

    @property
    def shortlist(self) -> Path:
        """Only a model with a large vocabulary has one."""
        return self.path / "shortlist.txt"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def curve(self) -> Path:
        return self.path / "learning-curve.svg"

    @property
    def work(self) -> Path:
        """Encoded data, checkpoints and other state that is needed only to resume."""
        return self.path / "work"

    def _relative(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()


def files_in(path: Path) -> Iterator[Path]:
    """Everything but the folders under a path, or the path itself if it is a file. Links are not followed."""
    if not path.is_dir():
        if os.path.lexists(path):
            yield path
        return
    for entry in sorted(path.iterdir()):
        yield from [entry] if entry.is_symlink() else files_in(entry)


def _checksum(file: Path) -> str:
    digest = xxh3_64()
    with file.open("rb") as stream:
        while data := stream.read(1 << 20):
            digest.update(data)
    return digest.hexdigest()
