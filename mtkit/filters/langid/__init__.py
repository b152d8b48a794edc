"""Language identification."""

from mtkit.filters.langid.identifier import load_identifier
from mtkit.filters.langid.steps import LanguageFilter, LanguageLabels

__all__ = ["LanguageFilter", "LanguageLabels", "load_identifier"]
