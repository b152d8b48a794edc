"""The model folder: complete, movable, and versioned."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from xxhash import xxh3_64

from mtkit.errors import DataError, UsageError
from mtkit.models.config import Settings, check_settings
from mtkit.streams import stored
from mtkit.streams.files import remove, write_text

FORMAT = 1
SHORTLIST = "shortlist.txt"

_LANGUAGE = re.compile(r"\w[\w@+-]{0,39}")  # it names a folder, so it is never a path
_SEALED = ("preprocessing", "weights", "ctranslate2", "ctranslate2-int8")
# Every model has had these; later settings have defaults.
_NEEDED = (
    *("subwords", "vocab_size", "tokenize", "truecase", "max_length", "metric", "device", "threads", "learning_rate"),
    *("optimizer", "schedule"),
    *("encoder_layers", "decoder_layers", "width", "feed_forward", "heads", "activation", "norm", "positions"),
)


class _Pretrained(TypedDict):
    """The settings of a model from Transformers."""

    style: Literal["plain", "prompt", "target-tag", "m2m", "nllb", "nllb-legacy"]
    sources: list[str]
    targets: list[str]
    prompts: dict[str, dict[str, str]]
    special_tokens: list[str]
    max_length: int
    direction: NotRequired[tuple[str, str]]


class _Origin(TypedDict, total=False):
    """What is read back from a model's origin."""

    job: dict[str, Any]
    result: dict[str, Any]
    versions: dict[str, Any]
    lineage: list[dict[str, Any]]
    budget: dict[str, float | None]
    finished_budget: dict[str, float | None]
    default_steps: int
    pairs: int
    gamma: float


@dataclass
class Manifest:
    """The content of model.json."""

    backend: str
    languages: list[str]  # source, target
    settings: dict[str, Any]
    origin: dict[str, Any] = field(default_factory=dict)  # data hashes, versions, seed, parent
    finished: bool = False
    format: int = FORMAT
    directions: list[list[str]] = field(default_factory=list)  # all that were trained, if several; else none
    checksums: dict[str, str] = field(default_factory=dict)  # of a finished model's files, by their place in it

    def check(self) -> None:
        """Raise a ValueError for what no training can have written."""
        pretrained = self.backend == "huggingface"
        for pair in [*self.directions, *([] if pretrained and not self.languages else [self.languages])]:
            if len(pair) != 2 or not all(map(_LANGUAGE.fullmatch, pair)):
                raise ValueError(f"{json.dumps(pair)[:40]} is not a pair of languages")
        stored.check(_Origin, self.origin)
        if not 0 <= self.origin.get("gamma", 1) < 1e6:
            raise ValueError("gamma is not a ratio of lengths")
        if pretrained:
            stored.check(_Pretrained, self.settings)
        elif (self.finished or self.settings) and (lacking := set(_NEEDED) - self.settings.keys()):
            raise ValueError(f"the setting {min(lacking)} is missing")
        check_settings(asdict(Settings.of(self.settings)))

    def spoken(self, side: int) -> list[str]:
        """The languages that the model reads (0) or writes (1), the usual one first."""
        return list(dict.fromkeys(direction[side] for direction in (self.languages, *self.directions)))


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        file = path / "model.json"
        if not file.is_file():
            raise DataError(f"{path} is not a model folder: it has no model.json; `mtkit train` makes one")
        manifest = stored.load(Manifest, file, FORMAT)
        try:
            manifest.check()
        except (ValueError, UsageError) as error:
            raise DataError(f"{file} is damaged ({error}); {stored.COPY_AGAIN}") from None
        return cls(path, manifest)

    def save(self) -> None:
        """Write model.json, and in it the checksums of a finished model's files as they are now."""
        if self.manifest.finished:
            files = (file for part in _SEALED for file in files_in(self.path / part) if file.is_file())
            self.manifest.checksums = {self._place(file): _checksum(file) for file in files}
        write_text(self.path / "model.json", json.dumps(asdict(self.manifest), indent=2) + "\n")

    def verify(self, *parts: Path) -> None:
        """Refuse these files and folders unless they are as training left them: libraries crash on damaged ones.

        A link may lead out of the folder only to the content that its checksum names, as in a cache or an annex.
        """
        sums, home = self.manifest.checksums, self.path.resolve()
        for part in parts:
            expected = {name for name in sums if name.startswith(f"{self._place(part)}/")}
            for file in files_in(part):
                name = self._place(file)
                if not file.is_file() or not (name in sums or file.resolve().is_relative_to(home)):
                    raise DataError(f"cannot load {file}: it is not a plain file of the folder; copy it with cp -RL")
                if name in sums and sums[name] != _checksum(file):
                    raise DataError(
                        f"cannot load {file}: it is damaged, or has changed since training ended; copy or make the "
                        "model again, or if you changed it on purpose, delete its checksum from model.json"
                    )
                expected.discard(name)
            if expected:
                raise DataError(f"cannot load {self.path}: {min(expected)!r} is missing; copy or make the model again")

    def require_finished(self) -> None:
        if not self.manifest.finished:
            raise DataError(
                f"{self.path} has not finished training; run its command again to go on, or {self.how_to_finish()}"
            )

    @property
    def finishes_alone(self) -> bool:
        """Can `train --finish` end this run? Some kinds of fine-tuning also need the parent or the test set."""
        settings, method = Settings.of(self.manifest.settings), self.manifest.origin.get("job", {}).get("method")
        needs_parent = settings.trains != "all" or settings.blend < 1 or settings.keep_gain > 0
        return not needs_parent and "finetune" not in (method or {})

    def how_to_finish(self) -> str:
        if self.finishes_alone:
            return f"finish it from its best checkpoint with `mtkit train --finish -o {shlex.quote(str(self.path))}`"
        return "run that command with `--steps 1` to finish it from its best checkpoint"

    def _place(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()

    @property
    def preprocessing(self) -> Path:
        """What text.preprocessor.Preprocessor saves and loads."""
        return self.path / "preprocessing"

    @property
    def ctranslate2(self) -> Path:
        """The float32 export; its vocabulary is the preprocessor's pieces."""
        return self.path / "ctranslate2"

    @property
    def export(self) -> Path:
        """The export that writes the target language: language embeddings need one for each."""
        several = self.manifest.settings.get("language_embeddings")
        return self.ctranslate2 / self.manifest.languages[1] if several else self.ctranslate2

    @property
    def weights(self) -> Path:
        """The backend's own final weights, from which a child model starts."""
        return self.path / "weights"

    @property
    def shortlist(self) -> Path:
        """Only a model with many subwords has one."""
        return self.path / SHORTLIST

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def curve(self) -> Path:
        return self.path / "learning-curve.svg"

    @property
    def work(self) -> Path:
        """Encoded data and checkpoints: needed only to resume."""
        return self.path / "work"


def files_in(path: Path) -> Iterator[Path]:
    """All in a folder but its folders, at any depth; links within it are not followed. Of a file, the file."""
    if not path.is_dir():
        yield from [path] if os.path.lexists(path) else []
        return
    for entry in sorted(path.iterdir()):
        yield from [entry] if entry.is_symlink() else files_in(entry)


def try_remove(path: Path) -> None:
    """Delete what is no longer needed, if possible. On NFS, a file that is open anywhere keeps its folder in place."""
    with suppress(OSError):
        remove(path)


def _checksum(file: Path) -> str:
    digest = xxh3_64()
    with file.open("rb") as stream:
        while data := stream.read(1 << 20):
            digest.update(data)
    return digest.hexdigest()
