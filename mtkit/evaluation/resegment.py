"""Cut unsegmented output into the reference's lines, by minimum edit distance (Matusov et al. 2005)."""

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

import regex
from rapidfuzz.distance import Levenshtein

from mtkit.errors import DataError
from mtkit.evaluation.latency import Unit, units
from mtkit.evaluation.texts import Named, check_lengths, is_unspaced

MAX_UNITS = 300_000  # units a side: thirty hours of speech. An exact alignment takes quadratic time.

_PUNCTUATION = regex.compile(r"\p{P}")
_PATTERNS = {"word": regex.compile(r"[^\s\x1c-\x1f]+"), "char": regex.compile(r"[^\s\x1c-\x1f]")}  # as `units` cuts


def unit_of(lines: Sequence[str]) -> Unit:
    return "char" if is_unspaced(lines) else "word"


def unit_ends(text: str, unit: Unit) -> list[int]:
    """Where in the text each of its units ends."""
    return [found.end() for found in _PATTERNS[unit].finditer(text)]


def resegment(output: Named, reference: Named, unit: Unit | None = None) -> Named:
    """The same text with a line for each of the reference's. Case and punctuation do not count in the alignment."""
    check_lengths(reference, [])
    unit = unit or unit_of(reference.lines)
    text = (" " if unit == "word" else "").join(line.strip() for line in output.lines if line.strip())
    lines = [units(line, unit) for line in reference.lines]
    written, expected = units(text, unit), [word for line in lines for word in line]
    for name, words in (output.name, written), (reference.name, expected):
        if len(words) > MAX_UNITS:
            raise DataError(
                f"{name} has {len(words):,} {unit}s, and {MAX_UNITS:,} can be re-segmented; score talk by talk"
            )
    ends = [0, *unit_ends(text, unit)]
    ours, theirs = _word_ids(written, expected)
    cuts = _cuts(ours, theirs, list(accumulate(map(len, lines))))
    return Named(output.name, [text[ends[start] : ends[end]].strip() for start, end in pairwise([0, *cuts])])


def _word_ids(*texts: list[str]) -> list[list[int]]:
    keys: dict[str, int] = {}
    numbers = {
        word: keys.setdefault(_PUNCTUATION.sub("", unicodedata.normalize("NFC", word.lower())), len(keys))
        for word in dict.fromkeys(word for text in texts for word in text)
    }
    return [[numbers[word] for word in text] for text in texts]


def _cuts(written: list[int], expected: list[int], line_ends: list[int]) -> list[int]:
    """Where in the output each line ends. Between two matches, the latest cut that costs no extra edit."""
    matches = Levenshtein.editops(written, expected).as_matching_blocks()  # the last is empty, at the end of both
    match_ends = [match.b + match.size for match in matches]
    cuts = []
    for end in line_ends:
        index = min(bisect_right(match_ends, end), len(matches) - 1)
        after, before = matches[index], matches[index - 1]
        cut = after.a + end - after.b  # one word for each that the reference has between here and the match
        if end < after.b:
            # If the output is too short for that, the earlier line gets the words.
            start, reference_start = (before.a + before.size, before.b + before.size) if index else (0, 0)
            cut = max(cut, min(after.a, start + end - reference_start))
        cuts.append(cut if end else 0)
    return cuts
