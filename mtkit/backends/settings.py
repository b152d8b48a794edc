"""Every training setting, in terms that mean the same on each backend."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Settings:
    # Preprocessing
    subwords: Literal["spm-bpe", "spm-unigram", "bpe"] = "spm-bpe"
    vocab_size: int = 4000  # merges, for "bpe"
    tokenize: bool = False
    truecase: bool = False
    subword_dropout: float = 0.0
    max_length: int = 250  # subwords a side
    # Model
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
    # Optimisation
    optimizer: Literal["muon", "adam"] = "muon"
    schedule: Literal["linear", "inverse-sqrt", "constant"] = "linear"
    learning_rate: float = 0.01  # the peak
    warmup_steps: int = 200
    weight_decay: float = 0.0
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

    def needs(self) -> frozenset[str]:
        """The abilities that not every backend has."""
        asked = {
            "muon": self.optimizer == "muon",
            "rotary": self.positions == "rotary",
            "post-norm": self.norm == "post",
            "bf16": self.precision == "bf16",
            "subword-dropout": self.subword_dropout > 0,
            "moving-average": self.moving_average > 0,
        }
        return frozenset(name for name, wanted in asked.items() if wanted)
