"""Any fastText language identifier: lid.176, GlotLID, OpenLID."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtkit.errors import DataError, UsageError, require
from mtkit.filters.langid.predictions import Predictions
from mtkit.streams import Block, ShippedFiles

_PREFIX = "__label__"
_LETTER = re.compile(r"[^\W\d_]")
MIN_ODDS = 20  # how many times more probable another language must be, on a long line
LONG_LINE_BYTES = 40  # shorter lines need a higher ratio


class FastTextIdentifier:
    def __init__(self, model: str | Path) -> None:
        self._path = path = _model_file(str(model))
        try:
            self._model = require("fasttext", "fasttext").load_model(str(path))
            # The bindings list no labels, but a prediction with no threshold names them all.
            names = sorted(self._model.predict("a", k=-1, threshold=-1.0)[0])
        except (ValueError, RuntimeError, MemoryError):
            raise DataError(
                f"{path} is not a fastText classifier; name a .bin or .ftz file such as lid.176.ftz"
            ) from None
        self._index = {name: index for index, name in enumerate(names)}
        self.labels: Sequence[str] = [name.removeprefix(_PREFIX) for name in names]

    def __reduce__(self) -> tuple[Any, ...]:
        return FastTextIdentifier, (ShippedFiles(self._path),)

    def guess(self, block: Block, side: int, expected: Sequence[int] = (), likely: Sequence[int] = ()) -> Predictions:
        predictions = Predictions(np.full(len(block), -1), np.zeros(len(block)), np.zeros(len(block), bool))
        for line, text in enumerate(block.texts(side)):
            if not _LETTER.search(text):
                continue
            # These models misclassify upper-case text.
            names, probs = self._model.predict(text.lower(), k=20 if expected else 1, threshold=1e-4)
            labels = [self._index[name] for name in names]
            if labels:
                expected_prob = sum(prob for label, prob in zip(labels, probs, strict=True) if label in expected)
                min_odds = MIN_ODDS ** max(1, LONG_LINE_BYTES / len(text.encode()))
                predictions.best[line], predictions.confidence[line] = labels[0], min(1, probs[0])
                predictions.foreign[line] = probs[0] > min_odds * max(expected_prob, 1e-4)
        return predictions


def _model_file(model: str) -> Path:
    """The path of a local file, or of a download from the hub: ORG/NAME (its model.bin) or ORG/NAME/FILE."""
    if Path(model).is_file():
        return Path(model)
    match = re.fullmatch(r"(?:hf:)?(\w[\w.-]*/\w[\w.-]*)(?:/(.+))?", model)
    if not match or match[1].endswith((".bin", ".ftz")) or Path(model).parent.is_dir():
        raise UsageError(f"{model} does not exist; --model takes a fastText file, or a hub id such as cis-lmu/glotlid")
    hub = require("huggingface_hub", "fasttext")
    try:
        return Path(hub.hf_hub_download(match[1], match[2] or "model.bin"))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise DataError(f"cannot fetch {model} from the hub ({cause}); check the id, or name a file") from None
