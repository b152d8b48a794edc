"""A search for training settings, on any backend."""

from mtkit.recipes.tuning.search import tune
from mtkit.recipes.tuning.space import Space

__all__ = ["Space", "tune"]
