"""What cannot be training data. Each test takes a block's measures and gives the cells that fail."""

import re
from collections.abc import Callable
from itertools import repeat

import numpy as np

from mtkit.filters.markup import is_block_tag, strip_tags, tags
from mtkit.filters.measure import Measures
from mtkit.filters.repairs import offsets_of
from mtkit.text.spans.degenerate import MIN_LOOP_BYTES, PROBE_BYTES, is_loop

_LETTERS = re.compile(r"[^\W\d_]+")
_PLACEHOLDER = re.compile(r"\{\d*\}|%\d|%@|\$\{\d+\}")  # those with letters need no help
MAX_MARKUP = 0.5  # the default share of a side that tags may take
_CHARACTERS_PER_WORD = 20  # beyond any language: catches blobs with no spaces in them
_LEAST_MARKUP = 20  # characters; <b>Save</b> is text


def confirmed(measures: Measures, cells: np.ndarray, test: Callable[[str], object]) -> list[int]:
    """Those of the cells whose text passes a test."""
    texts = measures.block.slices(measures.starts[cells], measures.ends[cells])
    return [cell for cell, text in zip(cells.tolist(), texts, strict=True) if test(text.decode())]


def too_long(measures: Measures, max_words: int) -> np.ndarray:
    blob = measures.characters > _CHARACTERS_PER_WORD * max(max_words, 50)
    return np.flatnonzero((measures.words > max_words) | blob)


def no_letters(measures: Measures) -> list[int]:
    cells = np.flatnonzero((measures.letters == 0) & (measures.tokens > 0))
    return confirmed(measures, cells, lambda text: not _PLACEHOLDER.search(text))


def copies(measures: Measures, least_words: int) -> list[int]:
    """Targets with the letters of their source. A word or so is often a name, and rightly the same."""
    if measures.block.sides == 1:
        return []
    letters, vowels = measures.letters, measures.count(measures.array | 32 == ord("a"))
    found = []
    for cell in (2 * np.flatnonzero((letters[::2] == letters[1::2]) & (vowels[::2] == vowels[1::2]))).tolist():
        source, target = (measures.block.cell_text(cell + side).lower() for side in range(2))
        if _LETTERS.findall(source) == _LETTERS.findall(target):
            tokens = strip_tags(source).split()
            wordless = sum(not _LETTERS.search(token) or token[0] in "%{$" for token in tokens)
            wordless += len(source.split()) - len(tokens)
            if measures.words[cell] - wordless >= least_words:
                found.append(cell)
    return found


def markup(measures: Measures, share: float) -> list[int]:
    block = measures.block

    def mostly_tags(cell: int) -> bool:
        text = block.cell_text(cell)
        found = tags(text)
        size = sum(map(len, found))
        if size <= share * len(text):
            return False
        rest = strip_tags(text)
        if not _LETTERS.search(rest) and not _PLACEHOLDER.search(rest):
            return True
        # Formatting that both sides have around their words belongs to the translation. Page layout does not.
        if share >= MAX_MARKUP and block.sides == 2 and not any(map(is_block_tag, found)):
            return size >= _LEAST_MARKUP and not tags(block.cell_text(cell ^ 1))
        return size >= _LEAST_MARKUP

    return list(filter(mostly_tags, block.cells_at(offsets_of("<", measures)).tolist()))


def loops(measures: Measures, repeats: int) -> list[int]:
    """Cells that are mostly one phrase, over and over. Such a run covers the middle, so the middle recurs."""
    sizes, found = measures.ends - measures.starts, []
    # In a longer cell the run reaches further past the middle, and a longer probe recurs less by chance.
    long = sizes >= 20 * PROBE_BYTES
    for probe, chosen in (PROBE_BYTES, (sizes >= MIN_LOOP_BYTES) & ~long), (2 * PROBE_BYTES, long):
        cells = np.flatnonzero(chosen)
        starts, ends = measures.starts[cells], measures.ends[cells]
        middles = (starts + ends - probe) // 2
        probes = measures.array[middles[:, None] + np.arange(probe)].view(f"V{probe}").ravel().tolist()
        counts = map(bytes.count, repeat(measures.block.data), probes, starts.tolist(), ends.tolist())
        found.append(cells[np.fromiter(counts, np.int64, len(cells)) >= max(3, repeats - 2)])
    suspects = np.concatenate(found)
    texts = measures.block.slices(measures.starts[suspects], measures.ends[suspects])
    return [cell for cell, text in zip(suspects.tolist(), texts, strict=True) if is_loop(text, repeats)]
