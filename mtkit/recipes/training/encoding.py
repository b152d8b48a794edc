"""Training pairs as subword ids on disk."""

import random
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import cast

import numpy as np

from mtkit.models.config import Settings
from mtkit.models.tokenizer import SOURCE, Tokenizer
from mtkit.recipes.training.copies import BLOCK_BYTES, CorpusCopy
from mtkit.recipes.training.data import NoPairsError, TrainingData
from mtkit.recipes.training.normalising import SourceNormalizer, with_sources
from mtkit.streams import Block, ordered_map
from mtkit.streams.block import Range
from mtkit.streams.files import atomic, errors_named
from mtkit.text.preprocessor import SEPARATOR, SYNTHETIC, Direction, Preprocessor, untagged
from mtkit.training.dataset import append, flatten, flatten_texts, save_part_weights

Ids = tuple[list[int], list[int]]


def encode(
    data: TrainingData,
    tokenizer: Tokenizer,
    settings: Settings,
    folder: Path,
    progress: Callable[[str], None],
    pretrained: bool = False,
) -> None:
    """Write the pairs that are not too long as the corpus in `folder`."""
    parts, directions = zip(*data.directed_parts, strict=True)
    kept = [0] * len(parts)
    with atomic(folder) as draft, errors_named(folder):
        for number, part in enumerate(parts):
            directed = cast(Preprocessor, tokenizer).directed(directions[number]) if data.directions else tokenizer
            normalize = SourceNormalizer(settings, tokenizer, directions[number][SOURCE], pretrained)
            work = partial(_encode_range, directed, normalize, settings, part, number >= len(data.parts))
            with closing(ordered_map(work, part.ranges(BLOCK_BYTES), settings.threads)) as results:
                for _, (ids, text) in results:
                    append(draft, *ids)
                    if text:
                        append(draft / "text", *text)
                    kept[number] += len(ids[1])
                    progress(f"{sum(kept):,} pairs encoded")
        if not any(kept):
            raise NoPairsError(
                f"every pair has a side of over {settings.max_length} subwords; "
                "put one sentence on each line, or raise max_length with --set"
            )
        weights = _direction_weights(directions, kept, settings.sampling_temperature)
        save_part_weights(draft, kept, [part.weight * weight for part, weight in zip(parts, weights, strict=True)])


def _direction_weights(directions: Sequence[Direction], counts: list[int], temperature: float) -> list[float]:
    """Temperature sampling: the weight of each part that makes directions proportional to size ** (1 / temperature)."""
    sizes = Counter[Direction]()
    for direction, count in zip(directions, counts, strict=True):
        sizes[direction] += count
    return [(max(sizes.values()) / max(1, sizes[direction])) ** (1 - 1 / temperature) for direction in directions]


def _encode_range(
    tokenizer: Tokenizer,
    normalize: SourceNormalizer,
    settings: Settings,
    part: CorpusCopy,
    reverse: bool,
    byte_range: Range,
) -> tuple[tuple[np.ndarray, ...], ...]:
    """The worker reads the text itself, which saves the main process from sending it."""
    block = part.read(byte_range)
    if reverse:  # synthetic text must not become a target
        real = (line for line in block.lines() if not line.startswith(f"{SYNTHETIC} ".encode()))
        block = untagged(Block(b"".join(real), block.columns))
        block = Block(block.with_sides([block.cells(1), block.cells(0)]), block.columns)
    block = with_sources(block, normalize(block.texts(SOURCE)))
    if isinstance(tokenizer, Preprocessor) and not settings.history:
        ids, lengths = _interleaved(*(tokenizer.flat_ids(block.texts(side), side) for side in (0, 1)))
    else:
        pairs = list(zip(*(tokenizer.ids(block.texts(side), side) for side in (0, 1)), strict=True))
        if settings.history:
            separator = tokenizer.vocabulary.index(SEPARATOR)
            pairs = list(_with_history(pairs, block, settings, separator, seed=byte_range.offset + 1))
        ids, lengths = flatten(pairs)
    fit = lengths.max(axis=1) <= settings.max_length
    kept = ids[np.repeat(fit, lengths.sum(axis=1))], lengths[fit]
    if not (settings.subword_dropout or settings.augmentation):
        return kept, ()
    return kept, flatten_texts(list(chain(*compress(zip(block.cells(0), block.cells(1), strict=True), fit))))


def _interleaved(*sides: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """From each side's ids and bounds, what `flatten` returns for their pairs."""
    lengths = np.stack([np.diff(bounds) for _, bounds in sides], axis=1).astype(np.int64)
    on_target = np.repeat(np.tile([False, True], len(lengths)), lengths.ravel())
    ids = np.empty(len(on_target), np.int32)
    ids[~on_target], ids[on_target] = sides[0][0], sides[1][0]
    return ids, lengths


def _with_history(pairs: list[Ids], block: Block, settings: Settings, separator: int, seed: int) -> Iterator[Ids]:
    """Each pair after some earlier ones of its document. How many varies, so the model also learns to do without."""
    draw = random.Random(seed)
    document = None
    earlier: deque[tuple[int, Ids]] = deque(maxlen=settings.history)  # latest first, with their source words
    for pair, (text, _, name) in zip(pairs, block.records(), strict=True):
        if name != document or not name:
            earlier.clear()
        document = name
        room = min(settings.history, draw.uniform(0, 1.5 * settings.history))  # in source words
        joined = pair
        for words, before in earlier:
            source, target = (list(chain(old, [separator], new)) for old, new in zip(before, joined, strict=True))
            room -= words
            if room < 0 or max(len(source), len(target)) > settings.max_length:
                break
            joined = source, target
        yield joined
        earlier.appendleft((len(text.split()), pair))
