"""Sequence-level knowledge distillation: a small, fast student learns from a teacher's translations."""

from mtkit.recipes.distillation.recipe import Distillation, distill
from mtkit.recipes.distillation.verdict import StudentVerdict

__all__ = ["Distillation", "StudentVerdict", "distill"]
