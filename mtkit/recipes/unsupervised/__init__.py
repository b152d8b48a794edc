"""A translation model from text in each language, with few pairs or none."""

from mtkit.recipes.unsupervised.recipe import METHODS, train_unsupervised

__all__ = ["METHODS", "train_unsupervised"]
