"""The adapter with which the torch engine fine-tunes a pretrained Transformers model."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from mtkit.errors import DataError
from mtkit.external.attention_kernels import attention_kernels
from mtkit.models import artifacts
from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import TrainResult
from mtkit.models.networks import lora
from mtkit.models.networks.base import PairIds, TrainableModel
from mtkit.models.pretrained import conversion
from mtkit.models.pretrained.characters import Extension, embedding_tables, extend_model, extend_tokenizer
from mtkit.models.pretrained.languages import pretrained_spec
from mtkit.models.pretrained.tokenizer import PretrainedTokenizer
from mtkit.models.tokenizer import SOURCE, TARGET
from mtkit.properties import cached_property
from mtkit.streams.files import atomic
from mtkit.training.adapters.interface import ModelAdapter
from mtkit.training.job import Job
from mtkit.training.learner import shard_of

_DROPOUTS = ("dropout", "dropout_rate")  # as the families name it
CPU_TOKENS = 512  # per side in one forward pass; more take more memory, and are no faster on a CPU
GPU_MEMORY_SHARE = 1 / 3  # for the activations of one forward pass; the rest holds weights and optimizer state
LENGTH_MULTIPLES = {"cuda": 8}  # by device, for its half-precision kernels; on a CPU, padding would only cost time
NEW_ROW_STEP = 0.01  # how far an update can move a new character's embedding, in standard deviations of its table


def location(folder: ModelFolder) -> tuple[str | Path, str | None]:
    """Where Transformers finds a model's own weights, and their revision."""
    if folder.weights.is_dir():
        return folder.weights.absolute(), None
    upstream = folder.manifest.upstream
    if upstream is None:
        raise DataError(f"{folder.weights} is missing, so this model cannot be trained; copy the model folder again")
    return (Path(upstream.model), None) if Path(upstream.model).is_absolute() else (upstream.model, upstream.commit)


class TrainingTokenizer(PretrainedTokenizer):
    """It splits sources as `translate` does. Its vocabulary is the parent's, with the characters that were added."""

    def __init__(self, folder: ModelFolder, parent: ModelFolder) -> None:
        added = pretrained_spec(folder.manifest).added_characters
        self.extension = extend_tokenizer(conversion.read_tokenizer(*location(parent)), added)
        self._tokenizer = self.extension.tokenizer
        if self.extension.ids and self._tokenizer.is_fast:  # the folder holds a copy of the parent's
            conversion.save_tokenizer(self._tokenizer, folder)
        self.vocabulary = list(self._tokenizer.get_vocab())
        super().__init__(folder)

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]:
        if side == SOURCE:
            return super().pieces(lines, side)
        if hasattr(self._tokenizer, "spm_target"):  # OPUS-MT has a subword model for each side
            split = self._tokenizer.spm_target.encode(list(lines), out_type=str, num_threads=1)
        else:
            split = super().pieces(lines, side)
        # A subword that has no id is split into characters, or the model would learn to write its unknown token.
        return [[part for piece in line for part in ([piece] if piece in self._ids else piece)] for line in split]

    def _to_ids(self, pieces: list[str]) -> list[int]:
        return self._tokenizer.convert_tokens_to_ids(pieces)


class _PretrainedModel(TrainableModel):
    """The embeddings of new characters start far from their optimum, and LoRA freezes the embeddings. So those rows
    are trained through offsets, which are scaled to learn faster than the pretrained weights.
    """

    def __init__(self, model: Any, new_ids: range, settings: Settings, seed: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.model = model.train()
        self.smoothing = settings.label_smoothing
        self.seed = seed
        # T5 overflows fp16, so on a GPU without bf16 it computes in fp32.
        self.dtype = torch.float32 if dtype == torch.float16 and model.config.model_type == "t5" else dtype
        self.new_ids = new_ids
        tables = embedding_tables(model) if new_ids else {}
        self.offsets = nn.ParameterList(torch.zeros(len(new_ids), table.shape[1]) for table in tables.values())
        step = NEW_ROW_STEP / settings.learning_rate
        self.offset_scales = {name: step * float(table.data.std()) for name, table in tables.items()}

    def reseed(self, step: int) -> None:
        torch.manual_seed(self.seed * 1_000_003 + step)

    def forward_backward(self, ids: np.ndarray, lengths: np.ndarray, scale: float | Tensor) -> Tensor:
        """Nothing here waits for the device, so the host can queue work ahead of it."""
        padded = len(lengths) * int(lengths.max())
        micro_batches = min(len(lengths), -(-padded // self._max_tokens()))
        return torch.stack(
            [self._micro_batch(shard_of((ids, lengths), n, micro_batches), scale) for n in range(micro_batches)]
        ).sum()

    def _max_tokens(self) -> int:
        """For each side of one forward pass. The card's whole memory is used to choose it, so resuming is exact."""
        config, device = self.model.config, self.model.device
        if device.type != "cuda":
            return CPU_TOKENS
        # An estimate: the logits, their log-probabilities and two gradients; and what both stacks keep for backward.
        token_bytes = 16 * config.vocab_size + 2 * 64 * config.num_hidden_layers * config.hidden_size
        memory = torch.cuda.get_device_properties(device).total_memory
        return max(1, int(GPU_MEMORY_SHARE * memory / token_bytes))

    def _micro_batch(self, pairs: PairIds, scale: float | Tensor) -> Tensor:
        model, device = self.model, self.model.device
        batch = _PaddedBatch.build(pairs, model.config, device)
        tables = _with_offsets(dict(self.named_parameters()), self.new_ids, self.offset_scales)
        # Transformers takes masks of four dimensions as they are. It would read others, and so wait for the device.
        length = batch.decoder_inputs.shape[1]
        options = {
            "attention_mask": batch.source_mask[:, None, None, :],
            "decoder_input_ids": batch.decoder_inputs,
            "decoder_attention_mask": torch.ones(1, 1, length, length, dtype=torch.bool, device=device).tril(),
            "use_cache": False,
        }
        with (
            torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32),
            attention_kernels(),
        ):
            logits = torch.func.functional_call(model, tables, batch.sources, options).logits
        log_probs = logits.flatten(0, 1).index_select(0, batch.label_positions).log_softmax(-1, dtype=torch.float32)
        loss = -log_probs.gather(1, batch.labels[:, None]).sum()
        (scale * ((1 - self.smoothing) * loss - self.smoothing * log_probs.mean(-1).sum())).backward()
        return loss.detach()


class _PaddedBatch(NamedTuple):
    sources: Tensor
    source_mask: Tensor  # false for padding
    decoder_inputs: Tensor
    labels: Tensor  # the target ids, without padding
    label_positions: Tensor  # of those ids, in the flattened decoder output

    @classmethod
    def build(cls, pairs: PairIds, config: Any, device: torch.device) -> "_PaddedBatch":
        ids, lengths = pairs
        multiple = LENGTH_MULTIPLES.get(device.type, 1)
        widths = -(-lengths.max(axis=0) // multiple) * multiple
        if max_positions := getattr(config, "max_position_embeddings", None):  # T5 has no limit
            widths = widths.clip(max=max(max_positions, lengths.max()))
        source_mask, target_mask = (np.arange(widths[side]) < lengths[:, side, None] for side in (SOURCE, TARGET))
        on_target = np.repeat(np.tile([False, True], len(lengths)), lengths.ravel())
        labels = ids[on_target].astype(np.int64)
        sources, inputs = (np.full(mask.shape, config.pad_token_id, np.int64) for mask in (source_mask, target_mask))
        sources[source_mask] = ids[~on_target]
        inputs[target_mask] = np.roll(labels, 1)
        inputs[:, 0] = config.decoder_start_token_id
        arrays = sources, source_mask, inputs, labels, np.flatnonzero(target_mask)
        return cls(*(_on_device(array, device) for array in arrays))


def _on_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def _with_offsets(weights: Mapping[str, Tensor], new_ids: range, scales: Mapping[str, float]) -> dict[str, Tensor]:
    """From a network's weights, the embedding tables as the model uses them, by their names in the model."""
    tables = {}
    for number, (name, scale) in enumerate(scales.items()):
        table = weights[f"model.{name}"]
        rows = torch.arange(new_ids.start, new_ids.stop, device=table.device)
        tables[name] = table.index_add(0, rows, weights[f"offsets.{number}"].to(table.device), alpha=scale)
    return tables


def _without_row(row: int, gradient: Tensor) -> Tensor:
    return gradient.index_fill(0, torch.full([1], row, device=gradient.device), 0)


class PretrainedAdapter(ModelAdapter):
    max_replicas = 1  # its layers are large enough for intra-op threads, and too large to copy

    def __init__(self, job: Job) -> None:
        assert job.parent and isinstance(job.tokenizer, TrainingTokenizer)
        super().__init__(job)
        self._location = location(job.parent)
        self._extension: Extension = job.tokenizer.extension
        self._offset_scales: Mapping[str, float] = {}

    @staticmethod
    def open_tokenizer(folder: ModelFolder, parent: ModelFolder | None) -> TrainingTokenizer:
        return TrainingTokenizer(folder, parent or folder)

    def build(self, seed: int, dtype: torch.dtype) -> TrainableModel:
        settings = self.job.settings
        changes = dict.fromkeys(_DROPOUTS, settings.dropout) | {"attention_dropout": settings.attention_dropout}
        model = self._read(changes)
        torch.manual_seed(seed)
        if settings.trains == "lora":
            lora.add(model, lambda name: "attention" in name.lower() or "attn" in name, settings.lora_rank)
        if model.config.model_type == "marian":  # its export starts from a zero vector, which is stored as <pad>
            table, pad = model.get_input_embeddings().weight, model.config.pad_token_id
            if table.requires_grad:
                table.register_hook(partial(_without_row, pad))
        network = _PretrainedModel(model, self._extension.ids, settings, seed, dtype)
        self._offset_scales = network.offset_scales
        return network

    def export(self, weights: Mapping[str, Tensor], path: Path) -> None:
        conversion.export(*self._location, *self._model_with(weights), path, "int8")

    def save_final(self, weights: Mapping[str, Tensor], path: Path) -> None:
        folder, (model, tokenizer) = self.job.folder, self._model_with(weights)
        with (
            atomic(folder.weights) as weights_dir,
            atomic(folder.path / artifacts.CTRANSLATE2.path) as float32_dir,
            atomic(folder.path / artifacts.CTRANSLATE2_INT8.path) as int8_dir,
        ):
            model.save_pretrained(weights_dir)
            tokenizer.save_pretrained(weights_dir)
            conversion.export(*self._location, model, tokenizer, float32_dir, "float32")
            path.replace(int8_dir)

    def result(self) -> TrainResult:
        return TrainResult(artifacts=artifacts.PRETRAINED, versions={"transformers": transformers.__version__})

    def _model_with(self, weights: Mapping[str, Tensor]) -> tuple[Any, Any]:
        tables = _with_offsets(weights, self._extension.ids, self._offset_scales)
        for name, weight in self._export_model.named_parameters():
            weight.data.copy_(tables.get(name, weights[f"model.{name}"]))
        return self._export_model, self._extension.tokenizer

    @cached_property
    def _export_model(self) -> Any:
        """A model without LoRA's additions, to hold the weights that are exported."""
        return self._read({})

    def _read(self, changes: Mapping[str, Any]) -> Any:
        model, _ = conversion.read(*self._location, changes)
        extend_model(model, self._extension)
        return model
