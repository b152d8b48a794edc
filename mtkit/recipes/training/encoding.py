"""Training pairs as subword ids on disk."""

import random
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from mtkit.backends.corpus import append, flatten, weigh
from mtkit.backends.interface import Preprocessing
from mtkit.backends.settings import Settings
from mtkit.errors import DataError
from mtkit.recipes.training.data import Data
from mtkit.streams import Block, ordered_map
from mtkit.streams.files import atomic, blaming
from mtkit.text.preprocessor import SEPARATOR

Ids = tuple[list[int], list[int]]


def encode(
    data: Data, preprocessing: Preprocessing, settings: Settings, folder: Path, progress: Callable[[str], None]
) -> None:
    """Write the pairs that are not too long as the corpus in `folder`."""
    done, kept = 0, [0] * len(data.parts)
    work = partial(_encoded, preprocessing, settings)
    with atomic(folder) as draft, blaming(folder):
        for number, part in enumerate(data.parts):
            for block, (ids, text) in ordered_map(work, part.source.blocks(), settings.threads):
                append(draft, *ids)
                if text:
                    append(draft / "text", *text)
                done += len(block)
                kept[number] += len(ids[1])
                progress(f"{done:,} pairs encoded")
        if not any(kept):
            raise DataError(
                f"every pair has a side of over {settings.max_length} subwords; "
                "give one sentence on each line, or raise max_length with --set"
            )
        weigh(draft, kept, [part.weight for part in data.parts])


def _encoded(preprocessing: Preprocessing, settings: Settings, block: Block) -> tuple[tuple[np.ndarray, ...], ...]:
    pairs = list(zip(*(preprocessing.ids(block.texts(side), side) for side in (0, 1)), strict=True))
    if settings.history:
        pairs = list(_with_history(pairs, block, settings, preprocessing.vocabulary.index(SEPARATOR)))
    fit = [index for index, pair in enumerate(pairs) if max(map(len, pair)) <= settings.max_length]
    ids = flatten([pairs[index] for index in fit])
    if not settings.subword_dropout:
        return ids, ()
    cells = list(zip(block.cells(0), block.cells(1), strict=True))
    return ids, flatten([cells[index] for index in fit], np.uint8)


def _with_history(pairs: list[Ids], block: Block, settings: Settings, separator: int) -> Iterator[Ids]:
    """Each pair after some earlier ones of its document. How many varies, so the model also learns to do without."""
    draw, document = random.Random(block.first_line), None
    earlier: deque[tuple[int, Ids]] = deque(maxlen=settings.history)  # latest first, with their source words
    for pair, (text, _, name) in zip(pairs, block.records(), strict=True):
        if name != document or not name:
            earlier.clear()
        document, room, joined = name, min(settings.history, draw.uniform(0, 1.5 * settings.history)), pair
        for words, before in earlier:
            source, target = (list(chain(old, [separator], new)) for old, new in zip(before, joined, strict=True))
            if (room := room - words) < 0 or max(len(source), len(target)) > settings.max_length:
                break
            joined = source, target
        yield joined
        earlier.appendleft((len(text.split()), pair))
