"""Score pairs by the cosine similarity of their multilingual sentence embeddings, with Sentence Transformers."""

import json
import unicodedata
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Transformer

from mtkit.cache import library_path
from mtkit.errors import DataError
from mtkit.external.transformers_settings import quiet_transformers
from mtkit.filters.pairs.copies import is_copy
from mtkit.filters.pairs.ranking import WINDOW
from mtkit.filters.pairs.steps import PrecomputedScores
from mtkit.streams import Block
from mtkit.streams.parallel import cores

THRESHOLD = 0.5
MAX_TOKENS = 256  # of a side
_MAX_TOKEN_LENGTH = 20  # characters; longer text is cut before it is tokenised
_BATCH_SIZE = 32
_MODULE_TYPES = ("Transformer", "Pooling", "Dense", "Normalize")
# With these settings a repository passes its own arguments to Transformers, which can unpickle or fetch code.
_LOADER_SETTINGS = ("model_args", "model_kwargs", "config_args", "config_kwargs", "tokenizer_args", "processor_kwargs")


class Embeddings:
    """`model` is a folder, or a hub name as `ORG/NAME` or `ORG/NAME@REVISION`. None of its own code is run."""

    def __init__(self, model: str | Path) -> None:
        if isinstance(model, Path):
            self._name = str(model)
            location, revision = library_path(model), ""
        else:
            self._name, _, revision = model.partition("@")
            location = self._name
        try:
            with quiet_transformers():
                self._model = _load(location, revision or None)
        except Exception as error:  # the hub and each file format raise their own errors
            cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            raise DataError(
                f"cannot load {model} ({cause}); name a Sentence Transformers model, such as "
                "hf:sentence-transformers/LaBSE, and check the connection"
            ) from None

    def score_all(self, blocks: Iterable[Block], workers: int | None) -> PrecomputedScores:
        """An untranslated copy would have the highest similarity of all, so it scores 0."""
        torch.set_num_threads(min(workers or cores(), cores()))
        pairs = (pair for block in blocks for pair in zip(block.texts(0), block.texts(1), is_copy(block), strict=True))
        scores = [np.zeros(0, np.float32)]
        copies = [np.zeros(0, bool)]
        # Windows are fixed by line number, because the shape of a batch changes the last digits.
        while window := list(islice(pairs, WINDOW)):
            vectors = self.embed([side for source, target, _ in window for side in (source, target)])
            copies.append(np.array([copied for _, _, copied in window]))
            scores.append(np.where(copies[-1], 0, (vectors[::2] * vectors[1::2]).sum(1).clip(0, 1)))
        return PrecomputedScores(self._name, np.concatenate(scores), THRESHOLD, {"copy": np.concatenate(copies)})

    def embed(self, texts: list[str]) -> np.ndarray:
        """A vector of unit length for each text."""
        texts = [unicodedata.normalize("NFC", text[: _MAX_TOKEN_LENGTH * MAX_TOKENS]) for text in texts]
        # The library sorts by characters. Sorting by tokens needs less padding, which is about 20% faster.
        ids = self._model.tokenizer(texts, truncation=True, max_length=self._model.max_seq_length)["input_ids"]
        order = sorted(range(len(texts)), key=lambda index: -len(ids[index]))
        vectors = []
        for start in range(0, len(order), _BATCH_SIZE):
            batch = [texts[index] for index in order[start : start + _BATCH_SIZE]]
            vectors.append(
                self._model.encode(batch, batch_size=_BATCH_SIZE, normalize_embeddings=True, show_progress_bar=False)
            )
        return np.concatenate(vectors)[np.argsort(order)]


def _load(location: str, revision: str | None) -> SentenceTransformer:
    _check_modules(location, revision)
    model = SentenceTransformer(
        location,
        revision=revision,
        device="cpu",
        trust_remote_code=False,
        model_kwargs={
            "dtype": torch.float32,
            "attn_implementation": "eager",  # a configuration could name a kernel to download and run
            "use_safetensors": True,
        },
    )
    encoder = model.transformers_model
    assert encoder is not None
    _check_weights(encoder)
    model.max_seq_length = min(MAX_TOKENS, encoder.config.max_position_embeddings - 2)
    return model


def _check_modules(location: str, revision: str | None) -> None:
    """Without `modules.json`, the library would take any Transformers model for a model of sentence embeddings."""
    modules_file = transformers.utils.cached_file(location, "modules.json", revision=revision)
    for module in json.loads(Path(str(modules_file)).read_bytes()):
        kind = module["type"].rpartition(".")[2]
        if kind not in _MODULE_TYPES:
            raise ValueError(f"it has a {kind} module")
        if kind == "Transformer":
            settings = Transformer.load_config(location, subfolder=module["path"], revision=revision)
            for name in _LOADER_SETTINGS:
                if settings.get(name):
                    raise ValueError(f"it sets {name}, which could run code")


def _check_weights(encoder: torch.nn.Module) -> None:
    """Transformers marks each weight that it loads, and silently gives the others random values."""
    loaded = {name: getattr(weight, "_is_hf_initialized", False) for name, weight in encoder.named_parameters()}
    missing = [name for name, is_loaded in loaded.items() if not is_loaded and not name.startswith("pooler.")]
    if missing and any(loaded.values()):
        raise ValueError(f"it lacks the weight {missing[0]}")
