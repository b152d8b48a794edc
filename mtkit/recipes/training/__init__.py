"""From raw pairs to a finished model folder, on any backend."""

from mtkit.recipes.training.recipe import dry_run, train
from mtkit.recipes.training.request import Part, Request

__all__ = ["Part", "Request", "dry_run", "train"]
