"""The cache folders of mtkit and its libraries."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_TEMPORARY_PREFIX = "mtkit-cache-"


def cache_folder(*parts: str) -> Path:
    """The cache, or the entry in it that `parts` name. It may not exist yet.

    The cache is MTKIT_CACHE, else XDG_CACHE_HOME/mtkit, else ~/.cache/mtkit. If the entry is not under the user's
    cache and cannot be made there, a private temporary folder takes the place of the cache.
    """
    entry = _usual_folder().joinpath(*parts)
    if os.environ.get("MTKIT_CACHE") or os.access(entry, os.R_OK) or _is_writable(entry):
        return entry
    return _temporary_folder().joinpath(*parts)


def redirect_library_caches() -> None:
    """Give Numba and the Hugging Face hub a cache if they have none, as in a container without a home folder.

    Numba refuses to define a cached function when it can write nowhere, so this must come before any is imported.
    """
    numba_folders = [Path(__file__).with_name("__pycache__"), _user_cache() / "numba"]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        numba_folders.append(Path(chosen).absolute())
    hub = _user_cache() / "huggingface"
    with suppress(OSError):  # without a temporary folder either, the commands that need no cache still run
        if not any(map(_is_writable, numba_folders)):
            os.environ["NUMBA_CACHE_DIR"] = str(_writable_folder("numba"))
            if numba := sys.modules.get("numba"):
                numba.config.reload_config()
        if not (os.environ.get("HF_HOME") or os.access(hub, os.R_OK) or _is_writable(hub)):
            os.environ["HF_HOME"] = str(_writable_folder("huggingface"))


def library_path(path: Path) -> str:
    """A name for a file or folder that CTranslate2 and safetensors accept: they take only UTF-8.

    For any other name, this is a link in the private temporary folder.
    """
    if os.fsencode(path) == str(path).encode(errors="replace"):
        return str(path)
    import hashlib

    link = _temporary_folder() / hashlib.sha256(os.fsencode(path.absolute())).hexdigest()
    with suppress(FileExistsError):
        link.symlink_to(path.absolute())
    return str(link)


def _user_cache() -> Path:
    """A relative path if the user has no home folder."""
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    # The XDG specification says to ignore a relative path. Path.home() raises for a user with no account.
    return base if base.is_absolute() else Path(os.path.expanduser("~/.cache"))  # noqa: PTH111


def _usual_folder() -> Path:
    if chosen := os.environ.get("MTKIT_CACHE"):
        return Path(chosen).expanduser().absolute()
    return _user_cache() / "mtkit"


def _writable_folder(name: str) -> Path:
    usual = _usual_folder() / name
    return usual if _is_writable(usual) else _temporary_folder() / name


def _is_writable(folder: Path) -> bool:
    """Can files be made in this folder, after making the folder itself if need be?"""
    if not folder.is_absolute():
        return False
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _temporary_folder() -> Path:
    """A folder with a random name that only this user can enter. Later commands find it again.

    Caches hold code that will be run, so a folder that anyone else could have filled is never used.
    """
    import tempfile

    for folder in sorted(Path(tempfile.gettempdir()).glob(f"{_TEMPORARY_PREFIX}*")):
        with suppress(FileNotFoundError):
            status = folder.lstat()
            if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and status.st_mode & 0o777 == 0o700:
                return folder
    return Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX))
