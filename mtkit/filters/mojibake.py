"""Repair UTF-8 that was decoded as a single-byte encoding: find candidates, call ftfy, and check its result."""

import re
from contextlib import suppress

import numpy as np

from mtkit.filters.measure import CharacterTable, Measures

# For each encoding, the first bytes of UTF-8 sequences to look for. Outside Windows-1252 they are
# just those of Latin, Greek, Cyrillic and punctuation, since the others are everyday letters there.
_COMMON = b"\xc2\xc3\xc4\xc5\xce\xcf\xd0\xd1\xe2"
_LEADS = {
    "cp1252": bytes(range(0xC2, 0xF5)),
    "cp1251": _COMMON,
    "cp1250": _COMMON,
    "mac-roman": _COMMON,
    "cp437": _COMMON,
}
# Windows punctuation that was read as Latin-1. U+0085 is often a line separator, and ƒ, ˆ and ˜ are rarely meant.
_C1 = {
    point: bytes([point]).decode("cp1252", "ignore") or chr(point)
    for point in range(0x80, 0xA0)
    if point not in (0x83, 0x85, 0x88, 0x98)
}
_CONTINUATION = "\x80-\xbf" + bytes(range(0x80, 0xA0)).decode(
    "cp1252", "ignore"
)  # continuation bytes, read as Windows-1252
_SEQUENCE = re.compile(f"[Â-ß][{_CONTINUATION}]|[à-ï][{_CONTINUATION}]{{2}}|[ð-ô][{_CONTINUATION}]{{3}}|[ÂÃ] ")
# A word's last letter and the punctuation after it can form a UTF-8 sequence by accident: «AVELÃ», PÅ…
_WORD_END = re.compile(r"[^\W\d_](?:[»«›‹”“’‘…®™©†‡¹²³–]++(?![^\W\d_])|[»«›‹”“’‘…]?[ \xa0—]|(?<!Ã)–|’(?=[sS]\b))")


def _byte(character: str, encoding: str) -> int:
    if character < "\xa0":
        return ord(character)
    return (character.encode(encoding, "ignore") or b"\0")[0]


def _roles(character: str) -> int:
    """Three masks with a bit for each encoding: is it a lead byte, a lead of 3 or 4 bytes, a continuation byte?"""
    roles = 0
    for bit, (encoding, leads) in enumerate(_LEADS.items()):
        byte = _byte(character, encoding)
        roles |= ((byte in leads) | (byte >= 0xE0) << 8 | (0x80 <= byte < 0xC0) << 16) << bit
    return roles


_ROLES = CharacterTable(_roles, np.uint32)


def candidates(measures: Measures) -> np.ndarray:
    """Offsets of characters that look like the bytes of a UTF-8 sequence."""
    offsets, points = measures.offsets, measures.points
    roles = np.append(_ROLES(points), np.zeros(2, np.uint32))
    tails = roles >> 16
    found = np.flatnonzero(roles[:-2] & tails[1:-1] & (~(roles[:-2] >> 8) | tails[2:]) & 0xFF)
    found = found[offsets[found + 1] - offsets[found] == 2 + (points[found] >= 0x800)]
    # In "Ã " the second byte was a no-break space, which later became a plain space.
    capitals = offsets[points >> 1 == ord("Ã") >> 1]
    return np.concatenate((offsets[found], capitals[measures.array[capitals + 2] == 32], offsets[points < 0xA0]))


def repair(text: str) -> str:
    import ftfy

    config = ftfy.TextFixerConfig(replace_lossy_sequences=False, fix_c1_controls=False)
    fixed, plan = ftfy.fix_encoding_and_explain(text, config)
    steps = " ".join(step.parameter for step in plan or ())
    if "utf" in steps and fixed.count("\ufffd") == text.count("\ufffd"):
        western = not re.search("macroman|437|1251", steps)
        return (text if western and _is_false_positive(text) else fixed).translate(_C1)
    # ftfy ignores sequences that look like capitals, as in ÃŽle. No language has such a letter after Ã.
    if any(found[0][0] == "Ã" and not _WORD_END.match(text, found.start()) for found in _SEQUENCE.finditer(text)):
        with suppress(UnicodeError):
            return text.encode("sloppy-windows-1252").decode()
    return text.translate(_C1)


def _is_false_positive(text: str) -> bool:
    """Does the line have sequences, all of which can be read as the end of a word?"""
    sequences = list(_SEQUENCE.finditer(text))
    # In a wrongly decoded line, every non-ASCII character is part of a sequence.
    has_valid_characters = not _SEQUENCE.sub("", text).isascii()

    def is_word_end(start: int) -> bool:
        letter, before = text[start], text[max(0, start - 2) : start]
        if not _WORD_END.match(text, start) or (letter.isupper() and before[-1:].islower()):
            return False
        # OÃ¹ and DÃ» are short words that were misread. Â and â start most misread punctuation.
        return has_valid_characters or (len(before) == 2 and before.isalpha() and letter not in "Ââ")

    return bool(sequences) and all(is_word_end(sequence.start()) for sequence in sequences)
