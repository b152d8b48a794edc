"""Adapt a model to a domain, and measure whether that helped."""

from mtkit.recipes.finetuning.methods import METHODS
from mtkit.recipes.finetuning.recipe import Adaptation, finetune
from mtkit.recipes.finetuning.verdict import Verdict

__all__ = ["METHODS", "Adaptation", "Verdict", "finetune"]
