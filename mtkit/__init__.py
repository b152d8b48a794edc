"""From a raw corpus to a trained and scored translation model."""

__version__ = "0.1.0"
