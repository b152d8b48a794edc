"""Output that repeats itself or stops too soon."""

import re

import numpy as np

MIN_LOOP_BYTES = 24  # "no, no, no" is text
PROBE_BYTES = 4
_LOOP_SHARE = 0.6  # of the text, which the repeated phrase must cover
_TRANSLATION_REPEATS = 3
_NAMED_PLACEHOLDER = re.compile(r"%[\d$.]*[a-z]")

# Lengths are in bytes of UTF-8, which differ less between scripts than characters do.
_MIN_CUT_SHORT_BYTES = 40
MIN_LENGTH_RATIO = 0.4
_MULTIBYTE_SLACK = 0.5  # a source in a script of three bytes a letter may have an English translation a third its size


def is_looping(source: str, target: str) -> bool:
    """Whether the target, or its second half, is mostly one phrase repeated, though the source is not."""
    return _loops_anywhere(target.encode()) and not _repeats_itself(source)


def is_cut_short(source: str, target: str) -> bool:
    """Whether the target is far too short to be a translation of the whole source."""
    size = len(source.encode())
    if size < _MIN_CUT_SHORT_BYTES or len(target) >= MIN_LENGTH_RATIO * size:
        return False
    expected = max(len(source), size * _MULTIBYTE_SLACK)
    return len(target.encode()) < MIN_LENGTH_RATIO * expected


def _loops_anywhere(text: bytes) -> bool:
    return is_loop(text, _TRANSLATION_REPEATS) or is_loop(text[len(text) // 2 :], _TRANSLATION_REPEATS)


def _repeats_itself(source: str) -> bool:
    """A looser test than that of the target, as a short "no, no, no" may have a long translation."""
    words = re.findall(r"\w+", source.lower())
    return _loops_anywhere(source.encode()) or len(words) >= 1.5 * len(set(words)) > 0


def is_loop(text: bytes, repeats: int) -> bool:
    """Whether the text is mostly one phrase, at least `repeats` times. Such a run covers the middle of the text."""
    if len(text) < MIN_LOOP_BYTES:
        return False
    middle = at = (len(text) - PROBE_BYTES) // 2
    probe = text[middle : middle + PROBE_BYTES]
    if text.count(probe) < 2:
        return False
    for _ in range(8):  # the probe may also recur within the phrase
        at = text.find(probe, at + 1)
        if at < 0 or (at - middle) * repeats > len(text) + 1:
            break
        if _run_covers(text, middle, at - middle, repeats):
            return True
    # A run that ends soon after the middle shows its period only to the left.
    at = text.rfind(probe, 0, middle + PROBE_BYTES - 1)
    return at >= 0 and _run_covers(text, at, middle - at, repeats)


def _run_covers(text: bytes, start: int, period: int, repeats: int) -> bool:
    phrase, end = text[start : start + period], start + period
    if not text.startswith(phrase, end) and not text.endswith(phrase, 0, start):
        return False
    array = np.frombuffer(text, np.uint8)
    breaks = np.concatenate(([-1], np.flatnonzero(array[period:] != array[:-period]), [len(text) - period]))
    run = int(np.diff(breaks).max()) + period  # one byte more than the run, as the last copy lacks its space
    return _has_words(phrase) and run >= max(period * repeats, MIN_LOOP_BYTES, _LOOP_SHARE * len(text))


def _has_words(phrase: bytes) -> bool:
    """The phrase may start within a character or a placeholder, so its second copy is the one that is read."""
    once, twice = (_NAMED_PLACEHOLDER.sub("", (n * phrase).decode(errors="ignore")) for n in (1, 2))
    return sum(map(str.isalpha, twice)) > sum(map(str.isalpha, once))
