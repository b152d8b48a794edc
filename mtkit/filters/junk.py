"""The drop rules of `clean`. Each takes a block's measures and returns the cells that break it."""

import re
from collections.abc import Callable
from itertools import repeat

import numpy as np

from mtkit.filters.markup import is_block_tag, strip_tags, tags
from mtkit.filters.measure import Measures
from mtkit.filters.repairs import offsets_of
from mtkit.text.degenerate import MIN_LOOP_BYTES, PROBE_BYTES, is_loop

_LETTERS = re.compile(r"[^\W\d_]+")
_PLACEHOLDER = re.compile(r"\{\d*\}|%\d|%@|\$\{\d+\}")  # placeholders that contain no letter
MAX_MARKUP = 0.5  # the default maximum fraction of a side that is tags
_MAX_WORD_LENGTH = 20  # more than in any language; catches long strings without spaces
_MIN_MARKUP = 20  # characters; <b>Save</b> is text


def cells_where(measures: Measures, cells: np.ndarray, test: Callable[[str], object]) -> list[int]:
    """The cells among `cells` whose text passes `test`."""
    texts = measures.block.slices(measures.starts[cells], measures.ends[cells])
    return [cell for cell, text in zip(cells.tolist(), texts, strict=True) if test(text.decode())]


def too_long(measures: Measures, max_words: int) -> np.ndarray:
    blob = measures.characters > _MAX_WORD_LENGTH * max(max_words, 50)
    return np.flatnonzero((measures.words > max_words) | blob)


def no_letters(measures: Measures) -> list[int]:
    cells = np.flatnonzero((measures.letters == 0) & (measures.tokens > 0))
    return cells_where(measures, cells, lambda text: not _PLACEHOLDER.search(text))


def copies(measures: Measures, min_words: int) -> list[int]:
    """Pairs whose sides have the same letters. Very short ones stay, as they are often names."""
    if measures.block.sides == 1:
        return []
    # Only pairs with equal counts of letters, and of the letter a, can be copies.
    letters = measures.letters
    a_counts = measures.count(measures.array | 32 == ord("a"))
    found = []
    for cell in (2 * np.flatnonzero((letters[::2] == letters[1::2]) & (a_counts[::2] == a_counts[1::2]))).tolist():
        source, target = (measures.block.cell_text(cell + side).lower() for side in range(2))
        if _LETTERS.findall(source) == _LETTERS.findall(target):
            tokens = strip_tags(source).split()
            non_words = sum(not _LETTERS.search(token) or token[0] in "%{$" for token in tokens)
            non_words += len(source.split()) - len(tokens)
            if measures.words[cell] - non_words >= min_words:
                found.append(cell)
    return found


def markup(measures: Measures, max_fraction: float) -> list[int]:
    block = measures.block

    def mostly_tags(cell: int) -> bool:
        text = block.cell_text(cell)
        found = tags(text)
        size = sum(map(len, found))
        if size <= max_fraction * len(text):
            return False
        plain = strip_tags(text)
        if not _LETTERS.search(plain) and not _PLACEHOLDER.search(plain):
            return True
        # Inline formatting on both sides is part of the translation. Block-level tags are not.
        if max_fraction >= MAX_MARKUP and block.sides == 2 and not any(map(is_block_tag, found)):
            return size >= _MIN_MARKUP and not tags(block.cell_text(cell ^ 1))
        return size >= _MIN_MARKUP

    return list(filter(mostly_tags, block.cells_at(offsets_of("<", measures)).tolist()))


def loops(measures: Measures, repeats: int) -> list[int]:
    """Cells that are mostly one repeated phrase. The repetition covers the middle, so a probe taken there recurs."""
    sizes = measures.ends - measures.starts
    found = []
    # Long cells get a longer probe, which has fewer accidental matches.
    long = sizes >= 20 * PROBE_BYTES
    short = (sizes >= MIN_LOOP_BYTES) & ~long
    for probe, chosen in ((PROBE_BYTES, short), (2 * PROBE_BYTES, long)):
        cells = np.flatnonzero(chosen)
        starts, ends = measures.starts[cells], measures.ends[cells]
        middles = (starts + ends - probe) // 2
        probes = measures.array[middles[:, None] + np.arange(probe)].view(f"V{probe}").ravel().tolist()
        counts = map(bytes.count, repeat(measures.block.data), probes, starts.tolist(), ends.tolist())
        found.append(cells[np.fromiter(counts, np.int64, len(cells)) >= max(3, repeats - 2)])
    candidates = np.concatenate(found)
    texts = measures.block.slices(measures.starts[candidates], measures.ends[candidates])
    return [cell for cell, text in zip(candidates.tolist(), texts, strict=True) if is_loop(text, repeats)]
