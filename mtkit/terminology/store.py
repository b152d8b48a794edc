"""The pairs of a glossary or a memory, cached on disk by the content of their file, and memory-mapped."""

import shutil
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import xxhash

from mtkit.cache import cache_folder
from mtkit.errors import DataError
from mtkit.streams import stored
from mtkit.streams.files import atomic, try_remove

LAYOUT = 1  # part of each cache key; raise it when the files or the meaning of a feature change


class Description(msgspec.Struct):
    languages: tuple[str, str]  # empty where unknown
    sizes: dict[str, int] = {}  # of the other files in the folder


class PairTable:
    """Pair i has its source at bounds[2i]:bounds[2i+1] of the text, and its target after that."""

    def __init__(self, folder: Path) -> None:
        self._text = mapped(folder / "text.bin", np.uint8).data
        self._bounds = mapped(folder / "bounds.bin", np.int64).data

    def __len__(self) -> int:
        return len(self._bounds) // 2

    def __getitem__(self, index: int) -> tuple[str, str]:
        start, middle, end = self._bounds[2 * index : 2 * index + 3]
        return str(self._text[start:middle], "utf-8"), str(self._text[middle:end], "utf-8")

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return map(self.__getitem__, range(len(self)))


def write_pairs(folder: Path, pairs: Iterable[Sequence[str]]) -> int:
    """Returns their number."""
    bounds = array("q", [0])
    with (folder / "text.bin").open("wb") as text:
        for pair in pairs:
            bounds.append(bounds[-1] + text.write(pair[0].encode()))
            bounds.append(bounds[-1] + text.write(pair[1].encode()))
    (folder / "bounds.bin").write_bytes(bounds)
    return len(bounds) // 2


def mapped(file: Path, dtype: type) -> np.ndarray:
    return np.asarray(np.memmap(file, dtype, "r"))  # a plain array is faster to index


def description_of(folder: Path) -> Description:
    return stored.load(Description, folder / "description.json")


def cached(file: Path, name: str, key: Sequence[str], build: Callable[[Path], Description]) -> Path:
    """The folder that `build` fills for this file's content. It replaces that of an earlier content of `name`."""
    digest = xxhash.xxh3_128(repr((LAYOUT, *key)).encode())
    with file.open("rb") as data:
        while block := data.read(1 << 20):
            digest.update(block)
    root = cache_folder("terminology")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the user's text
    owner = xxhash.xxh3_64_hexdigest(ascii((name, *key)).encode())
    if found := next(filter(_is_whole, root.glob(f"{digest.hexdigest()}-*")), None):
        return found
    folder = root / f"{digest.hexdigest()}-{owner}"
    with suppress(FileExistsError), atomic(folder) as draft:
        draft.mkdir(mode=0o700)
        description = build(draft)
        description.sizes = {entry.name: entry.stat().st_size for entry in sorted(draft.iterdir())}
        stored.save(description, draft / "description.json")
        for entry in draft.iterdir():
            entry.chmod(0o600)
        if folder.exists():  # another process has built it meanwhile, and may be opening it
            raise FileExistsError
    for old in root.glob(f"[0-9a-f]*-{owner}"):
        if old != folder:
            try_remove(old)
    return folder


def _is_whole(folder: Path) -> bool:
    """A cache cleaner or a full disk may have damaged it. It is then deleted, to be built again."""
    with suppress(OSError, DataError):
        if all((folder / name).stat().st_size == size for name, size in description_of(folder).sizes.items()):
            return True
    shutil.rmtree(folder, ignore_errors=True)
    return False
