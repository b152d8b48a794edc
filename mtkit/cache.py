"""Where mtkit keeps what it can make again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """MTKIT_CACHE, else XDG_CACHE_HOME/mtkit, else ~/.cache/mtkit. It may not exist yet."""
    if chosen := os.environ.get("MTKIT_CACHE"):
        return Path(chosen).expanduser().absolute()
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    # The XDG specification says to ignore a relative path.
    return (base if base.is_absolute() else Path.home() / ".cache") / "mtkit"
