"""The student's architecture, and the compression of its folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mtkit.errors import UsageError
from mtkit.models.config import Settings
from mtkit.models.ctranslate2_file import Weights
from mtkit.models.folder import WEIGHTS_FILE, ModelFolder
from mtkit.streams.files import atomic
from mtkit.training.presets import PRESETS

# The encoder runs once for a sentence and the decoder once for each subword, so depth is cheap only in the encoder.
DEPTH = {"encoder_layers": 6, "decoder_layers": 2}
# A wider student would learn no more from so little text. For more, training fits the width to the data and the time.
NARROW = {"width": 128, "feed_forward": 384, "heads": 4}
MAX_NARROW_BYTES = 24_000_000  # of the pairs
# From this size on, the pairs can support a vocabulary that is large enough for a shortlist.
SHORTLIST_BYTES, SHORTLIST_VOCABULARY = 3_000_000, 6000


def student_settings(pair_bytes: int, preset: str | None, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings to train with. The user's own come before all others."""
    # A student imitates its teacher, capitals included, and must be exportable.
    settings: dict[str, Any] = DEPTH | {"recombination": 0.0, "lowercase": False}
    if preset is None and pair_bytes <= MAX_NARROW_BYTES:
        settings |= NARROW
        if pair_bytes >= SHORTLIST_BYTES:
            settings["vocab_size"] = SHORTLIST_VOCABULARY
    return settings | dict(chosen)


def check_student_settings(preset: str | None, chosen: Mapping[str, Any]) -> None:
    """Refuse now what would otherwise fail only after the teacher's work."""
    settings = Settings(**{"augmentation": 1.0, **(PRESETS[preset] if preset else {}), **chosen})
    if settings.recurrent or settings.simultaneous or settings.language_embeddings:
        raise UsageError(
            "a student is an ordinary Transformer for one direction; "
            "drop the settings architecture, simultaneous and language_embeddings"
        )
    settings.check(child=False)


def quantize(file: Path) -> None:
    weights = Weights.read(file)
    weights.quantize()
    with atomic(file) as draft:
        weights.write(draft)


def compress(folder: ModelFolder) -> None:
    """Keep 8-bit weights to translate with, and 16-bit weights to fine-tune from."""
    for artifact in folder.manifest.artifacts.values():
        quantize(folder.path / artifact.path / "model.bin")
    file = folder.weights / WEIGHTS_FILE
    weights = safetensors.numpy.load(file.read_bytes())
    with atomic(file) as draft:
        draft.write_bytes(safetensors.numpy.save({name: array.astype(np.float16) for name, array in weights.items()}))
