"""Synthetic pairs from monolingual text."""

from mtkit.recipes.backtranslation.step import BackTranslation, backtranslate

__all__ = ["BackTranslation", "backtranslate"]
