"""Truecasing: learn each word's usual casing, apply it, and restore sentence-initial capitals."""

from mtkit.text.casing.learning import learn_casing, train_truecasers
from mtkit.text.casing.model import CasingModel
from mtkit.text.casing.recasing import Detruecaser, Truecaser

__all__ = ["CasingModel", "Detruecaser", "Truecaser", "learn_casing", "train_truecasers"]
