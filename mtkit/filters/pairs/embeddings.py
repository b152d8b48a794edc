"""Score pairs by the cosine of their multilingual sentence embeddings, from a Sentence Transformers model."""

import json
import sys
import unicodedata
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from mtkit.errors import DataError
from mtkit.filters.pairs.ranking import WINDOW
from mtkit.filters.pairs.steps import Scored
from mtkit.streams import Block
from mtkit.streams.parallel import cores

THRESHOLD = 0.5
_TOKENS = 2048  # in a batch
_POOLINGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}
_ACTIVATIONS = {"Tanh": torch.nn.Tanh, "Identity": torch.nn.Identity}


class Embeddings:
    """`model` is a folder, or a hub name as `ORG/NAME` or `ORG/NAME@REVISION`. None of its own code is run."""

    def __init__(self, model: str | Path) -> None:
        name, _, revision = model.partition("@") if isinstance(model, str) else (str(model), "", "")
        self._name, self._revision = name, revision or None
        transformers.logging.set_verbosity_error()
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        try:
            self._load()
        except Exception as error:  # the hub, and each file format, has errors of its own
            cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            raise DataError(
                f"cannot load {model} ({cause}); name a Sentence Transformers model, such as "
                "hf:sentence-transformers/LaBSE, and check the connection"
            ) from None

    def _load(self) -> None:
        self._pooling, self._head = "mean", torch.nn.Sequential()
        for module in self._json("modules.json"):
            kind, folder = module["type"].rpartition(".")[2], module["path"]
            if kind == "Pooling":
                settings = self._json(f"{folder}/config.json")
                modes = [key for key, on in settings.items() if key.startswith("pooling_mode_") and on]
                self._pooling = settings.get("pooling_mode") or "+".join(_POOLINGS.get(mode, mode) for mode in modes)
            elif kind == "Dense":
                settings = self._json(f"{folder}/config.json")
                layer = torch.nn.Linear(settings["in_features"], settings["out_features"], settings["bias"])
                torch.nn.ModuleDict({"linear": layer}).load_state_dict(
                    load_file(self._file(f"{folder}/model.safetensors"))
                )
                self._head.extend([layer, _ACTIVATIONS[settings["activation_function"].rpartition(".")[2]]()])
            elif kind not in ("Transformer", "Normalize"):
                raise ValueError(f"it has a {kind} module")
        if self._pooling not in _POOLINGS.values():
            raise ValueError(f"it pools by {self._pooling}")
        safely: dict[str, Any] = {"revision": self._revision, "trust_remote_code": False}
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(self._name, padding_side="right", **safely)
        self._encoder, loading = transformers.AutoModel.from_pretrained(
            self._name,
            dtype=torch.float32,
            attn_implementation="eager",  # a configuration could name a kernel to fetch and run
            use_safetensors=True,
            output_loading_info=True,
            **safely,
        )
        if missing := [key for key in loading["missing_keys"] if not key.startswith("pooler.")]:
            raise ValueError(f"it lacks the weight {missing[0]}")
        self._longest = min(256, self._tokenizer.model_max_length, self._encoder.config.max_position_embeddings - 2)

    def _file(self, name: str) -> Path:
        return Path(str(transformers.utils.cached_file(self._name, name, revision=self._revision)))

    def _json(self, name: str) -> Any:
        return json.loads(self._file(name).read_bytes())

    def score_all(self, blocks: Iterable[Block], workers: int | None) -> Scored:
        torch.set_num_threads(min(workers or cores(), cores()))
        pairs = (pair for block in blocks for pair in zip(block.texts(0), block.texts(1), strict=True))
        scores = [np.zeros(0, np.float32)]
        # Windows are fixed by line number, since a batch's shape moves the last digits.
        while window := list(islice(pairs, WINDOW)):
            vectors = self.embed([side for pair in window for side in pair])
            scores.append((vectors[::2] * vectors[1::2]).sum(1).clip(0, 1))
        return Scored(self._name, np.concatenate(scores), THRESHOLD, {})

    @torch.inference_mode()
    def embed(self, texts: list[str]) -> np.ndarray:
        """A vector of unit length for each text."""
        texts = [unicodedata.normalize("NFC", text[: 20 * self._longest]) for text in texts]
        ids = self._tokenizer(texts, truncation=True, max_length=self._longest)["input_ids"]
        order = sorted(range(len(ids)), key=lambda text: -len(ids[text]))
        parts, done = [], 0
        while done < len(order):
            chosen = order[done : done + _TOKENS // max(1, len(ids[order[done]]))]
            batch = self._tokenizer.pad({"input_ids": [ids[text] for text in chosen]}, return_tensors="pt")
            states, mask = self._encoder(**batch).last_hidden_state, batch["attention_mask"][:, :, None]
            pooled = states[:, 0] if self._pooling == "cls" else (states * mask).sum(1) / mask.sum(1).clamp(min=1)
            parts.append(torch.nn.functional.normalize(self._head(pooled)))
            done += len(chosen)
        return torch.cat(parts).numpy()[np.argsort(order)]
