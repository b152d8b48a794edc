"""Training pairs as subword ids on disk."""

import random
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np

from mtkit.backends.corpus import append, flatten, weigh
from mtkit.backends.interface import Preprocessing
from mtkit.backends.settings import Settings
from mtkit.errors import DataError
from mtkit.recipes.training.data import Data
from mtkit.streams import Block, ordered_map
from mtkit.streams.files import atomic, blaming
from mtkit.text.preprocessor import SEPARATOR, Direction, Preprocessor, untagged

Ids = tuple[list[int], list[int]]


def encode(
    data: Data, preprocessing: Preprocessing, settings: Settings, folder: Path, progress: Callable[[str], None]
) -> None:
    """Write the pairs that are not too long as the corpus in `folder`."""
    parts, directions = zip(*data.ways, strict=True)
    done, kept = 0, [0] * len(parts)
    with atomic(folder) as draft, blaming(folder):
        for number, part in enumerate(parts):
            own = cast(Preprocessor, preprocessing).directed(directions[number]) if data.directions else preprocessing
            work = partial(_encoded, own, settings, number >= len(data.parts))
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
        repeats = _repeats(directions, kept, settings.sampling_temperature)
        weigh(draft, kept, [part.weight * repeat for part, repeat in zip(parts, repeats, strict=True)])


def _repeats(directions: Sequence[Direction], counts: list[int], temperature: float) -> list[float]:
    """For each part, what brings the directions into proportion with size ** (1 / temperature)."""
    sizes = Counter[Direction]()
    for direction, count in zip(directions, counts, strict=True):
        sizes[direction] += count
    return [(max(sizes.values()) / max(1, sizes[direction])) ** (1 - 1 / temperature) for direction in directions]


def _encoded(
    preprocessing: Preprocessing, settings: Settings, back: bool, block: Block
) -> tuple[tuple[np.ndarray, ...], ...]:
    if back:
        block = untagged(block)
        block = Block(block.with_sides([block.cells(1), block.cells(0)]), block.columns)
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
