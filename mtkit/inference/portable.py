"""A translator that can go to a cluster's workers."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from mtkit.backends.interface import Decoding, Hypothesis, Translator
from mtkit.inference.runtimes.ctranslate2 import check_decoding
from mtkit.models.loading import open_directed, open_translator
from mtkit.streams import ShippedFiles


class Portable:
    """Takes what `open_translator` takes. It is pickled as the model's files, and loaded only where it translates."""

    def __init__(
        self, model: str | Path, decoding: Decoding, source: str | None = None, target: str | None = None
    ) -> None:
        check_decoding(decoding)
        self.folder = open_directed(str(model), source, target)
        self._arguments = str(model), decoding, source, target

    @cached_property
    def loaded(self) -> Translator:
        return open_translator(*self._arguments)

    def translate(self, lines: Sequence[str], first_line: int = 1) -> list[list[Hypothesis]]:
        return self.loaded.translate(lines, first_line)

    def __reduce__(self) -> tuple[Any, ...]:
        folder, (_, decoding, source, target) = self.folder, self._arguments
        needless = {folder.work.name}
        if folder.ctranslate2.is_dir() and not folder.manifest.settings.get("simultaneous"):
            needless.add(folder.weights.name)
        if folder.manifest.backend == "huggingface":
            from mtkit.models.pretrained.cache import export_of

            needless.add(export_of(folder, "float32" if decoding.precision == "int8" else "int8").name)
        return Portable, (ShippedFiles(folder.path, needless), decoding, source, target)
