"""Every training setting, in terms that mean the same on each backend."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_type_hints

import msgspec
import webencodings

from mtkit.errors import UsageError
from mtkit.models.capabilities import Capability

RECURRENT = ("lstm", "gru")


@dataclass(frozen=True)
class Settings:
    # Preprocessing
    subwords: Literal["spm-bpe", "spm-unigram", "bpe"] = "spm-bpe"
    vocab_size: int = 4000  # merges, for "bpe"
    tokenize: bool = False
    truecase: bool = False
    subword_dropout: float = 0.0
    max_length: int = 250  # subwords a side
    augmentation: float = 0.0  # scales the rates of data augmentation; a new job gets 1 from training/presets.py
    # Model
    architecture: Literal["transformer", "lstm", "gru"] = "transformer"
    encoder_layers: int = 4
    decoder_layers: int = 4
    width: int = 128
    feed_forward: int = 256
    heads: int = 4
    activation: Literal["relu", "gelu"] = "relu"
    norm: Literal["pre", "post"] = "pre"
    positions: Literal["rotary", "sinusoidal"] = "rotary"
    dropout: float = 0.1
    attention_dropout: float = 0.0
    simultaneous: bool = False  # a causal encoder, trained on every wait-k path
    history: int = 0  # source words of earlier sentences
    freeze_embeddings: bool = False  # those that pretrained vectors gave
    # Recurrent models
    attention: bool = True
    input_feeding: bool = False  # each output of the decoder joins its next input
    bidirectional_encoder: bool = True  # each direction has half the width
    embedding_width: int = 0  # 0 is the width
    # Several directions
    language_embeddings: bool = False  # the target language is also added to every input of the decoder
    sampling_temperature: float = 5.0  # directions come in proportion to size ** (1 / this)
    online_backtranslation: float = 0.0  # the share of pairs whose source the model writes itself
    denoising: float = 0.0  # the share of pairs whose source is their own target, spoilt
    # Adaptation
    trains: Literal["all", "lora", "adapter"] = "all"
    lora_rank: int = 8
    adapter_width: int = 0  # 0 is no adapters
    domain_tags: bool = False
    blend: float = 1.0  # the share of the new weights, beside the parent's
    keep_gain: float = 0.0  # above 0, the blend is chosen, to keep this share of the gain on the dev set
    # Optimisation
    optimizer: Literal["muon", "adam", "rmsprop"] = "muon"
    schedule: Literal["linear", "inverse-sqrt", "constant"] = "linear"
    learning_rate: float = 0.01  # the peak
    warmup_steps: int = 200
    weight_decay: float = 0.0
    adam_beta2: float = 0.98
    clip_norm: float = 0.0  # of the whole gradient; 0 never clips
    label_smoothing: float = 0.1
    batch_tokens: int = 2048  # with padding
    accumulate: int = 1
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int = 0  # 0 takes every core
    # Validation and selection
    metric: Literal["bleu", "chrf"] = "bleu"
    validate_every: int = 0  # steps; 0 fits the budget
    patience: int = 0  # validations without a gain; 0 never stops early
    average_checkpoints: int = 1
    moving_average: float = 0.0

    @property
    def recurrent(self) -> bool:
        return self.architecture in RECURRENT

    @property
    def embedding_size(self) -> int:
        return self.embedding_width or self.width

    def required_capabilities(self) -> frozenset[Capability]:
        """What these settings require of a backend."""
        asked = {
            Capability.AUGMENTATION: self.augmentation > 0,
            Capability.MUON: self.optimizer == "muon",
            Capability.RMSPROP: self.optimizer == "rmsprop",
            Capability.RECURRENT: self.recurrent,
            Capability.ROTARY: self.positions == "rotary" and not self.recurrent,
            Capability.POST_NORM: self.norm == "post" and not self.recurrent,
            Capability.EMBEDDINGS: self.freeze_embeddings,
            Capability.BF16: self.precision == "bf16",
            Capability.SUBWORD_DROPOUT: self.subword_dropout > 0,
            Capability.MOVING_AVERAGE: self.moving_average > 0,
            Capability.SIMULTANEOUS: self.simultaneous,
            Capability.LORA: self.trains == "lora",
            Capability.ADAPTER: self.adapter_width > 0 or self.trains == "adapter",
            Capability.TAGS: self.domain_tags,
            Capability.LANGUAGE_EMBEDDINGS: self.language_embeddings,
            Capability.ONLINE_BACKTRANSLATION: self.online_backtranslation > 0 or self.denoising > 0,
        }
        return frozenset(name for name, wanted in asked.items() if wanted)

    def check(self, child: bool) -> None:
        """Refuse values that do not go together."""
        step = 2 * self.heads if self.positions == "rotary" else math.lcm(2, self.heads)
        if self.width % step and not self.recurrent:
            raise UsageError(f"with {self.heads} heads, width must be a multiple of {step}, not {self.width}")
        own = [name for name in _RECURRENT_ONLY if getattr(self, name) != getattr(Settings, name)]
        if own and not self.recurrent:
            raise UsageError(f"{own[0]} is a setting of recurrent models; add --set architecture=lstm or gru")
        clashes = {
            "a bidirectional encoder needs an even width": self.bidirectional_encoder and self.width % 2,
            "--simultaneous needs a Transformer; drop it or the architecture": self.recurrent and self.simultaneous,
            "lora and adapters are for Transformers; fine-tune all of a recurrent model's weights": self.recurrent
            and (self.trains != "all" or self.adapter_width),
            "precision fp16 needs a GPU; on a CPU use bf16 or fp32": self.precision == "fp16" and self.device == "cpu",
            "history is for simultaneous models; add --simultaneous": self.history and not self.simultaneous,
            "history does not go with subword_dropout or domain tags; drop one": self.history
            and (self.subword_dropout or self.domain_tags),
            "adapters need a pre-norm model that is not simultaneous; use lora": self.adapter_width
            and (self.norm == "post" or self.simultaneous),
            "language_embeddings do not go with --simultaneous; drop one": self.language_embeddings
            and self.simultaneous,
            "online_backtranslation and denoising are shares of the pairs; bring their sum to 1 or less": (
                self.online_backtranslation + self.denoising > 1
            ),
            "sampling_temperature must be 1 or more": self.sampling_temperature < 1,
            "trains=adapter needs an adapter_width above 0": self.trains == "adapter" and not self.adapter_width,
            "trains, blend and keep_gain need a model to start from; use `mtkit finetune`": not child
            and (self.trains != "all" or self.blend < 1 or self.keep_gain),
        }
        for clash, found in clashes.items():
            if found:
                raise UsageError(clash)


_RECURRENT_ONLY = ("attention", "input_feeding", "bidirectional_encoder", "embedding_width")
# What belongs to the machine, and may change when a job is resumed.
LOCAL = ("device", "threads")
# What a trained model cannot change.
FIXED = (
    *("subwords", "vocab_size", "tokenize", "truecase"),
    *("encoder_layers", "decoder_layers", "width", "feed_forward", "heads", "activation", "norm", "positions"),
    *("simultaneous", "history", "language_embeddings", "architecture", *_RECURRENT_ONLY),
)
_KINDS: dict[str, Any] = {field.name: field.type for field in fields(Settings)}
_SHARES = (
    *("subword_dropout", "dropout", "attention_dropout", "label_smoothing", "moving_average", "keep_gain"),
    *("online_backtranslation", "denoising", "adam_beta2"),
)
_MAY_BE_ZERO = ("warmup_steps", "threads", "validate_every", "patience", "history", "adapter_width", "embedding_width")
_MOST = {"max_length": 4096, "encoder_layers": 100, "decoder_layers": 100, "width": 16384, "threads": 1024}
_MOST |= {"lora_rank": 1024, "adapter_width": 16384, "history": 1000, "embedding_width": 16384}


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file in UTF-8, or in the encoding that its BOM names."""
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except UnicodeDecodeError:
        raise ValueError("this file is not UTF-8; save it as UTF-8") from None
    return tomllib.loads(text)


def read_settings(config: Path | None, assignments: Iterable[str] = (), extra: type | None = None) -> dict[str, Any]:
    """The settings of a TOML file, overridden by `key=value` strings. `extra` is a backend's `config_type`."""
    chosen: dict[str, Any] = {}
    if config:
        try:
            chosen = check_settings(read_toml(config), extra)
        except (ValueError, OSError, UsageError, RecursionError) as error:
            raise UsageError(f"{config}: {getattr(error, 'strerror', error)}") from None
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"--set takes key=value, such as dropout=0.2, not {assignment!r}")
        chosen |= check_settings({name: _parsed(text)}, extra)
    return chosen


def check_settings(choices: Mapping[str, Any], extra: type | None = None) -> dict[str, Any]:
    """Some settings, each under its proper name and of its proper type and range."""
    extra_types = get_type_hints(extra) if extra else {}
    checked = {}
    for key, value in choices.items():
        name = key.replace("-", "_")
        if name in _KINDS:
            fits, wanted = _judge(name, value)
            if not fits:
                raise UsageError(f"{name} must be {wanted}, not {value!r}")
            checked[name] = float(value) if _KINDS[name] is float else value
        elif name in extra_types:
            try:
                checked[name] = msgspec.convert(value, extra_types[name])
            except msgspec.ValidationError as error:
                raise UsageError(f"{name} cannot be {value!r}: {error}") from None
        else:
            raise UsageError(f"there is no setting {name!r}; {_hint(name)}")
    return checked


def is_shared_setting(name: str) -> bool:
    return name in _KINDS


def _parsed(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _hint(name: str) -> str:
    if name in ("steps", "minutes", "seed", "preset", "backend"):
        return f"use the option --{name}"
    close = get_close_matches({"lr": "learning_rate"}.get(name, name), _KINDS)
    return f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(_KINDS)}"


def _judge(name: str, value: Any) -> tuple[bool, str]:
    """Whether a value fits a setting, and what would."""
    kind = _KINDS[name]
    if options := get_args(kind):
        return value in options, f"one of {', '.join(options)}"
    if kind is bool:
        return type(value) is bool, "true or false"
    if kind is int:
        least, most = int(name not in _MAY_BE_ZERO), _MOST.get(name, 10**9)
        return type(value) is int and least <= value <= most, f"a whole number from {least} to {most:,}"
    number = type(value) in (int, float)
    if name in _SHARES:
        return number and 0 <= value < 1, "at least 0 and below 1"
    if name == "blend":
        return number and 0 < value <= 1, "above 0 and at most 1"
    if name == "learning_rate":
        return number and 0 < value <= 1e30, "a number above 0"
    return number and 0 <= value <= 1000, "a number from 0 to 1,000"
