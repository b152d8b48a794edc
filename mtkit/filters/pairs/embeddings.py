"""Compare the sides of a pair by their multilingual embeddings, with Sentence Transformers."""

import json
import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Transformer
from xxhash import xxh3_128

from mtkit.cache import library_path
from mtkit.errors import DataError
from mtkit.external.attention_kernels import attention_kernels
from mtkit.external.transformers_settings import quiet_transformers
from mtkit.filters.pairs.noise import Pair
from mtkit.filters.pairs.rescoring import HUB
from mtkit.filters.pairs.windows import SimilarityScorer

MAX_TOKENS = 256  # of a side
_MAX_TOKEN_LENGTH = 20  # characters; longer text is cut before it is tokenised
_BATCH_TOKENS = {"cpu": 512, "cuda": 16384}  # with padding; a CPU does best with a batch that stays in its cache
_MODULE_TYPES = ("Transformer", "Pooling", "Dense", "Normalize")
# With these settings a repository passes its own arguments to Transformers, which can unpickle or fetch code.
_LOADER_SETTINGS = ("model_args", "model_kwargs", "config_args", "config_kwargs", "tokenizer_args", "processor_kwargs")


class Encoded(NamedTuple):
    """One text. Its vectors have unit length."""

    sentence: np.ndarray
    ids: np.ndarray
    tokens: np.ndarray | None  # a vector for each id


class Embeddings(SimilarityScorer):
    """`model` is a folder, `hf:ORG/NAME` or `hf:ORG/NAME@REVISION`. None of its own code is run."""

    threshold = 0.5

    def __init__(self, model: str, device: str = "cpu", dtype: torch.dtype = torch.float32, threads: int = 1) -> None:
        self.name = model
        if model.startswith(HUB):
            location, _, revision = model.removeprefix(HUB).partition("@")
        else:
            location, revision = library_path(Path(model)), ""
        try:
            with quiet_transformers():
                self._model = _load(location, revision or None)
        except Exception as error:  # the hub and each file format raise their own errors
            cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            raise DataError(
                f"cannot load {model} ({cause}); name a Sentence Transformers model, such as "
                "hf:sentence-transformers/LaBSE, and check the connection"
            ) from None
        self.fingerprint = _fingerprint(self._model)
        self._model.to(device=device, dtype=dtype).eval()
        self._device = device
        self._threads = threads if device == "cpu" else 1

    def similarities(self, pairs: list[Pair]) -> np.ndarray:
        """The cosine of the two sentence embeddings."""
        vectors = np.array([text.sentence for text in self.encode([side for pair in pairs for side in pair])])
        return (vectors[::2] * vectors[1::2]).sum(1).clip(0, 1)

    def features(self, pairs: list[Pair]) -> np.ndarray:
        """One feature: how well the tokens of the two sides match. It finds more errors than the cosine does."""
        texts = self.encode([side for pair in pairs for side in pair], with_tokens=True)
        return np.array([[_token_similarity(*sides)] for sides in zip(texts[::2], texts[1::2], strict=True)])

    def encode(self, texts: list[str], with_tokens: bool = False) -> list[Encoded]:
        texts = [unicodedata.normalize("NFC", text[: _MAX_TOKEN_LENGTH * MAX_TOKENS]) for text in texts]
        inputs = self._model.preprocess(texts, self._model.prompts.get(self._model.default_prompt_name or ""))
        batches = _batches_by_length(inputs["attention_mask"].sum(1).numpy(), _BATCH_TOKENS[self._device])
        found: dict[int, Encoded] = {}
        threads_before = torch.get_num_threads()
        try:
            # One thread computes each batch, so the number of threads cannot change the order of any sum.
            with ThreadPoolExecutor(self._threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
                for part in pool.map(lambda rows: self._encode_batch(inputs, rows, with_tokens), batches):
                    found |= part
        finally:
            torch.set_num_threads(threads_before)
        return [found[index] for index in range(len(texts))]

    @torch.inference_mode()
    def _encode_batch(self, inputs: dict[str, Any], rows: list[int], with_tokens: bool) -> dict[int, Encoded]:
        padded = inputs["attention_mask"].shape
        columns = inputs["attention_mask"][rows].any(0).bool()
        batch = {
            name: value[rows][:, columns].to(self._device) if getattr(value, "shape", None) == padded else value
            for name, value in inputs.items()
        }
        ids, masks = batch["input_ids"].cpu().numpy(), batch["attention_mask"].bool().cpu().numpy()
        with attention_kernels():
            outputs = self._model(batch)
        sentences = _normalized(outputs["sentence_embedding"])
        tokens = _normalized(outputs["token_embeddings"]) if with_tokens else None
        return {
            row: Encoded(sentences[index], ids[index, mask], None if tokens is None else tokens[index, mask])
            for index, (row, mask) in enumerate(zip(rows, masks, strict=True))
        }


def _batches_by_length(lengths: np.ndarray, max_tokens: int) -> Iterator[list[int]]:
    order = np.argsort(-lengths, kind="stable").tolist()
    start = 0
    while start < len(order):
        size = max(1, max_tokens // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size


def _normalized(vectors: torch.Tensor) -> np.ndarray:
    return torch.nn.functional.normalize(vectors.float(), dim=-1).cpu().numpy()


def _token_similarity(source: Encoded, target: Encoded) -> float:
    """The lower of precision and recall when each token takes its best match, as in BERTScore.

    Tokens that both sides have are left out: shared names and untranslated text would match perfectly.
    """
    assert source.tokens is not None and target.tokens is not None
    same = source.ids[:, None] == target.ids
    cosines = source.tokens[~same.any(1)] @ target.tokens[~same.any(0)].T
    return float(min(cosines.max(0).mean(), cosines.max(1).mean())) if cosines.size else 0.0


def _fingerprint(model: torch.nn.Module) -> str:
    digest = xxh3_128()
    for name, weight in sorted(model.named_parameters()):
        if ".pooler." not in name:  # it is not used, and is random if the files lack it
            digest.update(weight.detach().contiguous().numpy().data)
    return digest.hexdigest()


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
    with suppress(ValueError):  # a few architectures have no fused attention
        encoder.set_attn_implementation("sdpa")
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
