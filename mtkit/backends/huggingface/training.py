"""A pretrained model as a family that the torch engine can go on training."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from mtkit.backends.decoding.search import Search
from mtkit.backends.folder import ModelFolder
from mtkit.backends.huggingface import conversion
from mtkit.backends.huggingface.codec import PretrainedCodec
from mtkit.backends.huggingface.directions import END, directed, frame
from mtkit.backends.huggingface.store import export_of
from mtkit.backends.interface import Decoding, Job
from mtkit.backends.native import lora
from mtkit.backends.native.learner import Network
from mtkit.streams.files import atomic

_IGNORED = -100  # a label that Transformers takes for padding
_DROPOUTS = ("dropout", "dropout_rate")  # as the families name it


def location(folder: ModelFolder) -> tuple[str | Path, str | None]:
    """Where Transformers finds a model's own weights, and their revision."""
    if folder.weights.is_dir():
        return folder.weights.absolute(), None
    name, commit = folder.manifest.origin["model"], folder.manifest.origin["commit"]
    return (Path(name), None) if Path(name).is_absolute() else (name, commit)


class PretrainedPreprocessing:
    """Sources are split as `translate` splits them. Ids carry the language tokens and the end token."""

    def __init__(self, folder: ModelFolder, parent: ModelFolder) -> None:
        self._codec = PretrainedCodec(folder)
        self.frame = frame(directed(folder, None, None), self._codec)
        self._tokenizer = conversion.read_tokenizer(*location(parent))
        self.vocabulary = list(self._tokenizer.get_vocab())

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]:
        if side and hasattr(self._tokenizer, "spm_target"):  # OPUS-MT has a subword model for each side
            return self._tokenizer.spm_target.encode(list(lines), out_type=str, num_threads=1)
        return self._codec.encode(lines)

    def ids(self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0) -> list[list[int]]:
        before, after = (self.frame.opening, (END,)) if side else (self.frame.before, self.frame.after)
        return [self._tokenizer.convert_tokens_to_ids([*before, *line, *after]) for line in self.pieces(lines, side)]

    def decode(self, piece_lists: Sequence[Sequence[str]], side: int) -> list[str]:
        return self._codec.decode(list(map(list, piece_lists)))


class _Network(Network):
    def __init__(self, model: Any, smoothing: float, seed: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.smoothing, self.seed, self.dtype = model.train(), smoothing, seed, dtype

    def start(self, step: int) -> None:
        torch.manual_seed(self.seed * 1_000_003 + step)

    def learn(self, ids: np.ndarray, lengths: np.ndarray, scale: float) -> Tensor:
        model, device = self.model, self.model.device
        rows = torch.from_numpy(ids.astype(np.int64)).to(device).split(lengths.ravel().tolist())
        sources = nn.utils.rnn.pad_sequence(list(rows[0::2]), True, model.config.pad_token_id)
        labels = nn.utils.rnn.pad_sequence(list(rows[1::2]), True, _IGNORED)
        inputs = labels.roll(1, 1).masked_fill_(labels == _IGNORED, model.config.pad_token_id)
        inputs[:, 0] = model.config.decoder_start_token_id
        real = torch.arange(sources.shape[1], device=device) < torch.from_numpy(lengths[:, :1]).to(device)
        # T5 overflows fp16, so a GPU without bf16 computes in fp32.
        with torch.autocast(device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            logits = model(sources, attention_mask=real, decoder_input_ids=inputs, use_cache=False).logits
        wanted = labels != _IGNORED
        logs = logits[wanted].log_softmax(-1, dtype=torch.float32)
        loss = -logs.gather(1, labels[wanted][:, None]).sum()
        (scale * ((1 - self.smoothing) * loss - self.smoothing * logs.mean(-1).sum())).backward()
        return loss.detach()


class Pretrained:
    most_lanes = 1  # its layers are large enough to share among threads, and too large to copy

    def __init__(self, job: Job) -> None:
        assert job.parent and isinstance(job.preprocessing, PretrainedPreprocessing)
        self.job, self._location, self._frame = job, location(job.parent), job.preprocessing.frame

    def build(self, seed: int, dtype: torch.dtype) -> Network:
        settings = self.job.settings
        changes = dict.fromkeys(_DROPOUTS, settings.dropout) | {"attention_dropout": settings.attention_dropout}
        model, _ = conversion.read(*self._location, changes)
        torch.manual_seed(seed)
        if settings.trains == "lora":
            lora.add(model, lambda name: "attention" in name.lower() or "attn" in name, settings.lora_rank)
        if model.config.model_type == "marian":  # its export starts from a zero vector, which is stored as <pad>
            table, pad = model.get_input_embeddings().weight, torch.tensor([model.config.pad_token_id])
            if table.requires_grad:
                table.register_hook(lambda gradient: gradient.index_fill(0, pad.to(gradient.device), 0))
        return _Network(model, settings.label_smoothing, seed, dtype)

    def export(self, weights: Mapping[str, Tensor], path: Path) -> None:
        conversion.export(*self._location, *self._holding(weights), path, "int8")

    def search(self, path: Path, decoding: Decoding, longest: int) -> Search:
        return Search(path, decoding, longest, self._frame)

    def deliver(self, weights: Mapping[str, Tensor], path: Path) -> dict[str, str]:
        folder, (model, tokenizer) = self.job.folder, self._holding(weights)
        with (
            atomic(folder.weights) as own,
            atomic(folder.ctranslate2) as exact,
            atomic(export_of(folder, "int8")) as small,
        ):
            model.save_pretrained(own)
            tokenizer.save_pretrained(own)
            conversion.export(*self._location, model, tokenizer, exact, "float32")
            path.replace(small)
        return {"transformers": transformers.__version__}

    def _holding(self, weights: Mapping[str, Tensor]) -> tuple[Any, Any]:
        model, tokenizer = self._plain
        for name, weight in model.named_parameters():
            weight.data.copy_(weights[f"model.{name}"])
        return model, tokenizer

    @cached_property
    def _plain(self) -> tuple[Any, Any]:
        """A model without additions, to hold the weights that are exported."""
        return conversion.read(*self._location)
