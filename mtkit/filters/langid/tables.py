"""py3langid's model as memory-mapped arrays."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtkit.cache import cache_folder
from mtkit.streams.files import atomic

UNITS_PER_NAT = 8  # costs are negative log probabilities, in steps of 1/8 nat
VECTOR_WIDTH = 16  # rows are padded to a multiple of this, for vector instructions


class Tables(NamedTuple):
    labels: np.ndarray
    prior: np.ndarray  # each label's cost before any text
    costs: np.ndarray  # (feature, label): how much less likely than under the feature's best label
    moves: np.ndarray  # (row, byte) -> state of the automaton that finds features
    rows: np.ndarray  # state -> row
    features: np.ndarray  # state -> feature, or -1


def load_tables() -> Tables:
    """Load from the cache, because unpacking the library's archive takes longer than a small job."""
    from py3langid import __version__

    entry = "langid", f"py3langid-{__version__}-layout-1"
    with suppress(OSError, ValueError, EOFError):
        folder = cache_folder(*entry)
        return Tables(*(np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in Tables._fields))
    tables = _from_library()
    with suppress(OSError):  # without a writable cache, each start is only slower
        _store(tables, cache_folder(*entry))
    return tables


def _from_library() -> Tables:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    model = LanguageIdentifier.from_model_file(MODEL_FILE)
    count = len(model.nb_classes)
    costs = np.full((len(model.nb_ptc), -(-count // VECTOR_WIDTH) * VECTOR_WIDTH), 255, np.uint8)
    for start in range(0, len(costs), 8192):
        log_probs = model.nb_ptc[start : start + 8192].astype(np.float32)
        costs[start : start + 8192, :count] = np.rint(
            UNITS_PER_NAT * (log_probs.max(axis=1, keepdims=True) - log_probs)
        ).clip(0, 255)
    tables = Tables(
        np.array(model.nb_classes),
        np.rint(UNITS_PER_NAT * (model.nb_pc.max() - model.nb_pc)).astype(np.int32),
        costs,
        np.asarray(model.tk_nextmove).reshape(-1, 256),
        np.asarray(model.tk_row),
        np.array(model.tk_output, np.int32),
    )
    for array in tables:
        array.flags.writeable = False  # like the memory-mapped arrays, so that Numba compiles only once
    return tables


def _store(tables: Tables, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in tables._asdict().items():
        with atomic(folder / f"{name}.npy") as temporary:
            np.save(temporary, array)
