"""Subword models in SentencePiece's and subword-nmt's own formats."""

from mtkit.text.subwords.bpe import BytePairs
from mtkit.text.subwords.bpe_training import BpeTrainer
from mtkit.text.subwords.files import load, read_vocabulary
from mtkit.text.subwords.model import Subwords
from mtkit.text.subwords.spm import SentencePieces
from mtkit.text.subwords.spm_training import SpmTrainer
from mtkit.text.subwords.steps import Decode, Encode

__all__ = [
    "BpeTrainer",
    "BytePairs",
    "Decode",
    "Encode",
    "SentencePieces",
    "SpmTrainer",
    "Subwords",
    "load",
    "read_vocabulary",
]
