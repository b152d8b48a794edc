"""From a raw corpus to a trained and scored translation model."""

from mtkit.cache import redirect_library_caches

__version__ = "0.1.0"

redirect_library_caches()
