"""The model folder: complete, movable, and versioned."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mtkit.errors import DataError
from mtkit.streams.files import write_text

FORMAT = 1
SHORTLIST = "shortlist.txt"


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
        try:
            stored = json.loads(file.read_bytes())
            if stored["format"] > FORMAT:
                raise DataError(f"{path} has model format {stored['format']}; upgrade mtkit to open it")
            return cls(path, Manifest(**stored))
        except (ValueError, TypeError, KeyError) as error:
            raise DataError(f"{file} is damaged ({error}); copy the model folder again") from None

    def save(self) -> None:
        write_text(self.path / "model.json", json.dumps(asdict(self.manifest), indent=2) + "\n")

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
