"""Every training setting, in terms that mean the same on each backend."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
import webencodings

from mtkit.errors import UsageError
from mtkit.models.capabilities import Capability
from mtkit.models.setting_aliases import OUR_NAMES

RECURRENT = ("lstm", "gru")
METRIC_NAMES = {"bleu": "BLEU", "chrf": "chrF"}  # for each value of `metric`


def _whole(minimum: int, maximum: int) -> msgspec.Meta:
    return msgspec.Meta(ge=minimum, le=maximum, description=f"a whole number from {minimum} to {maximum:,}")


Count = Annotated[int, _whole(1, 10**9)]
OptionalCount = Annotated[int, _whole(0, 10**9)]
Layers = Annotated[int, _whole(1, 100)]
Length = Annotated[int, _whole(1, 4096)]
Width = Annotated[int, _whole(1, 16384)]
OptionalWidth = Annotated[int, _whole(0, 16384)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1, description="at least 0 and below 1")]
Blend = Annotated[float, msgspec.Meta(gt=0, le=1, description="above 0 and at most 1")]
Scale = Annotated[float, msgspec.Meta(ge=0, le=1000, description="a number from 0 to 1,000")]
LearningRate = Annotated[float, msgspec.Meta(gt=0, le=1e30, description="a number above 0")]


@dataclass(frozen=True)
class Settings:
    # Preprocessing
    subwords: Literal["spm-bpe", "spm-unigram", "bpe"] = "spm-bpe"
    vocab_size: Count = 4000  # merges, for "bpe"
    tokenize: bool = False
    truecase: bool = False
    lowercase: bool = False  # the source; words that the model copies get their capitals back
    match_quotes: bool = True  # training targets get the quotation marks and apostrophes of the dev set
    restore_capitals: bool = True  # of names, if a part of the corpus is in lower case
    subword_dropout: Share = 0.0
    max_length: Length = 250  # in subwords, for each side
    augmentation: Scale = 0.0  # scales the rates of data augmentation; see presets.default_augmentation
    hints: bool = False  # augmentation also teaches the model to follow glossary terms and fuzzy matches
    recombination: Share = 0.0  # the share of pairs that augmentation rewrites by aligned substitution
    # Model
    architecture: Literal["transformer", "lstm", "gru"] = "transformer"
    encoder_layers: Layers = 4
    decoder_layers: Layers = 4
    width: Width = 128
    feed_forward: Count = 256
    heads: Count = 4
    activation: Literal["relu", "gelu"] = "relu"
    norm: Literal["pre", "post"] = "pre"
    positions: Literal["rotary", "sinusoidal"] = "rotary"
    dropout: Share = 0.1
    attention_dropout: Share = 0.0
    simultaneous: bool = False  # a causal encoder, trained on every wait-k path
    history: Annotated[int, _whole(0, 1000)] = 0  # source words of earlier sentences
    freeze_embeddings: bool = False  # the rows that were set from pretrained vectors
    # Recurrent models
    attention: bool = True
    input_feeding: bool = False  # each decoder output is part of the next input
    bidirectional_encoder: bool = True  # each direction has half the width
    embedding_width: OptionalWidth = 0  # 0 means the same as width
    # Several directions
    language_embeddings: bool = False  # the target language is also added to every input of the decoder
    sampling_temperature: Scale = 5.0  # directions are sampled in proportion to size ** (1 / this)
    online_backtranslation: Share = 0.0  # the share of pairs whose source the model writes itself
    backtranslation_top_k: Count = 1  # it samples each subword from the k most probable; 1 is greedy search
    denoising: Share = 0.0  # the share of pairs whose source is a noisy copy of their target
    # Adaptation
    trains: Literal["all", "lora", "adapter"] = "all"
    lora_rank: Annotated[int, _whole(1, 1024)] = 8
    adapter_width: OptionalWidth = 0  # 0 means no adapters
    domain_tags: bool = False
    blend: Blend = 1.0  # the share of the new weights when interpolated with the parent's
    keep_gain: Share = 0.0  # above 0, the blend is chosen, to keep this share of the gain on the dev set
    # Optimisation
    optimizer: Literal["muon", "adam", "rmsprop"] = "muon"
    schedule: Literal["linear", "inverse-sqrt", "constant"] = "linear"
    learning_rate: LearningRate = 0.01  # the peak
    warmup_steps: OptionalCount = 200
    weight_decay: Scale = 0.0
    adam_beta2: Share = 0.98
    clip_norm: Scale = 0.0  # of the whole gradient; 0 never clips
    label_smoothing: Share = 0.1
    batch_tokens: Count = 2048  # with padding
    accumulate: Count = 1  # gradient accumulation: batches in each update
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Annotated[int, _whole(0, 1024)] = 0  # 0 uses every core
    batching: Literal["auto", "rows", "length"] = "auto"  # packed rows on a GPU, and batches by length on a CPU
    compile: Literal["auto", "always", "never"] = "auto"  # packed rows only; "auto" if the job is long enough
    # Validation and selection
    metric: Literal["bleu", "chrf"] = "bleu"
    validate_every: OptionalCount = 0  # steps; 0 chooses by the budget
    patience: OptionalCount = 0  # early stopping: validations without a gain; 0 turns it off
    average_checkpoints: Count = 1
    moving_average: Share = 0.0  # EMA of the weights: 1 minus its decay; 0 turns it off

    @property
    def recurrent(self) -> bool:
        return self.architecture in RECURRENT

    @property
    def embedding_size(self) -> int:
        return self.embedding_width or self.width

    def required_capabilities(self) -> frozenset[Capability]:
        """What these settings require of a backend."""
        is_required = {
            Capability.AUGMENTATION: self.augmentation > 0 or self.hints or self.recombination > 0,
            Capability.MUON: self.optimizer == "muon",
            Capability.RMSPROP: self.optimizer == "rmsprop",
            Capability.RECURRENT: self.recurrent,
            Capability.ROTARY: self.positions == "rotary" and not self.recurrent,
            Capability.POST_NORM: self.norm == "post" and not self.recurrent,
            Capability.EMBEDDINGS: self.freeze_embeddings,
            Capability.PACKED_ROWS: self.batching == "rows" or self.compile == "always",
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
        return frozenset(capability for capability, required in is_required.items() if required)

    def check(self, child: bool) -> None:
        """Refuse values that do not go together. A `child` starts from a parent's weights."""
        self._check_architecture()
        if self.precision == "fp16" and self.device == "cpu":
            raise UsageError("precision fp16 needs a GPU; on a CPU use bf16 or fp32")
        if self.compile == "always" and self.batching == "length":
            raise UsageError("compiling needs the fixed shape of packed rows; drop batching=length")
        if self.history and not self.simultaneous:
            raise UsageError("history is for simultaneous models; add --simultaneous")
        if self.hints and not self.augmentation:
            raise UsageError("hints are taught by augmentation, which this job does not have; drop hints")
        if self.recombination and not self.augmentation:
            raise UsageError("recombination is a part of augmentation, which this job does not have; drop it")
        if self.history and (self.subword_dropout or self.augmentation or self.domain_tags):
            raise UsageError("history cannot be combined with subword_dropout, augmentation or domain tags; drop one")
        if self.online_backtranslation + self.denoising > 1:
            raise UsageError(
                "online_backtranslation and denoising are shares of the pairs; bring their sum to 1 or less"
            )
        if self.sampling_temperature < 1:
            raise UsageError("sampling_temperature must be 1 or more")
        if self.trains == "adapter" and not self.adapter_width:
            raise UsageError("trains=adapter needs an adapter_width above 0")
        if not child and (self.trains != "all" or self.blend < 1 or self.keep_gain):
            raise UsageError("trains, blend and keep_gain need a model to start from; use `mtkit finetune`")

    def _check_architecture(self) -> None:
        if self.recurrent:
            if self.simultaneous:
                raise UsageError("--simultaneous needs a Transformer; drop it or the architecture")
            if self.batching == "rows" or self.compile == "always":
                raise UsageError("batching=rows and compile=always are for Transformers; drop them")
            if self.trains != "all" or self.adapter_width:
                raise UsageError("lora and adapters are for Transformers; fine-tune all of a recurrent model's weights")
            if self.bidirectional_encoder and self.width % 2:
                raise UsageError("a bidirectional encoder needs an even width")
            return
        step = 2 * self.heads if self.positions == "rotary" else math.lcm(2, self.heads)
        if self.width % step:
            raise UsageError(f"with {self.heads} heads, width must be a multiple of {step}, not {self.width}")
        for name in _RECURRENT_ONLY:
            if getattr(self, name) != getattr(Settings, name):
                raise UsageError(f"{name} is a setting of recurrent models; add --set architecture=lstm or gru")
        if self.adapter_width and (self.norm == "post" or self.simultaneous):
            raise UsageError("adapters need a pre-norm model that is not simultaneous; use lora")
        if self.language_embeddings and self.simultaneous:
            raise UsageError("language_embeddings cannot be combined with --simultaneous; drop one")


_RECURRENT_ONLY = ("attention", "input_feeding", "bidirectional_encoder", "embedding_width")
# What belongs to the machine, and may change when a job is resumed.
LOCAL = ("device", "threads", "batching", "compile")
# What a trained model cannot change.
FIXED = (
    *("subwords", "vocab_size", "tokenize", "truecase", "lowercase"),
    *("encoder_layers", "decoder_layers", "width", "feed_forward", "heads", "activation", "norm", "positions"),
    *("simultaneous", "history", "language_embeddings", "architecture", *_RECURRENT_ONLY),
)
_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Settings)}


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file in UTF-8, or in the encoding that its BOM names."""
    import tomllib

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
        chosen |= check_settings({name: _parse_value(text)}, extra)
    return chosen


def check_settings(choices: Mapping[str, Any], extra: type | None = None) -> dict[str, Any]:
    """The settings under their proper names, each converted to its type and checked against its range."""
    types = _TYPES | (get_type_hints(extra, include_extras=True) if extra else {})
    checked = {}
    for key, value in choices.items():
        name = key.replace("-", "_")
        if name not in types:
            raise UsageError(f"there is no setting {name!r}; {_suggestion(name, types)}")
        try:
            checked[name] = msgspec.convert(value, types[name])
        except msgspec.ValidationError as error:
            if name in _TYPES:
                raise UsageError(f"{name} must be {_description(types[name])}, not {value!r}") from None
            raise UsageError(f"{name} cannot be {value!r}: {error}") from None
    return checked


def is_shared_setting(name: str) -> bool:
    return name in _TYPES


def _parse_value(text: str) -> Any:
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _suggestion(name: str, known: Iterable[str]) -> str:
    if ours := OUR_NAMES.get(name.lstrip("_").lower()):
        return f"use {ours}"
    close = get_close_matches(name, known)
    return f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(known)}"


def _description(setting_type: Any) -> str:
    if setting_type is bool:
        return "true or false"
    if get_origin(setting_type) is Literal:
        return f"one of {', '.join(get_args(setting_type))}"
    return get_args(setting_type)[1].description
