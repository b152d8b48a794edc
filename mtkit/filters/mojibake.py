"""UTF-8 that was once read in a one-byte encoding. ftfy decides; this finds the few cells worth asking about."""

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
# Windows punctuation that was read as Latin-1. U+0085 is left out: it is as often a line separator.
_C1 = {point: bytes([point]).decode("cp1252", "ignore") or chr(point) for point in range(0x80, 0xA0) if point != 0x85}


def _byte(character: str, encoding: str) -> int:
    if character < "\xa0":
        return ord(character)
    return (character.encode(encoding, "ignore") or b"\0")[0]


def _roles(character: str) -> int:
    """Bit masks over the encodings: where it starts a sequence, starts a longer one, and continues one."""
    roles = 0
    for bit, (encoding, leads) in enumerate(_LEADS.items()):
        byte = _byte(character, encoding)
        roles |= ((byte in leads) | (byte >= 0xE0) << 8 | (0x80 <= byte < 0xC0) << 16) << bit
    return roles


_ROLES = CharacterTable(_roles, np.uint32)


def suspects(measures: Measures) -> np.ndarray:
    """Offsets where a UTF-8 sequence seems to be spelt out in characters."""
    offsets, points = measures.offsets, measures.points
    roles = np.append(_ROLES(points), np.zeros(2, np.uint32))
    tails = roles >> 16
    found = np.flatnonzero(roles[:-2] & tails[1:-1] & (~(roles[:-2] >> 8) | tails[2:]) & 0xFF)
    found = found[offsets[found + 1] - offsets[found] == 2 + (points[found] >= 0x800)]
    # In "Ã " the second byte was a no-break space, since flattened.
    capitals = offsets[points >> 1 == ord("Ã") >> 1]
    return np.concatenate((offsets[found], capitals[measures.array[capitals + 2] == 32], offsets[points < 0xA0]))


def repair(text: str) -> str:
    import ftfy

    config = ftfy.TextFixerConfig(replace_lossy_sequences=False, fix_c1_controls=False)
    fixed, plan = ftfy.fix_encoding_and_explain(text, config)
    was_utf8 = any("utf" in step.parameter for step in plan or ())
    return (fixed if was_utf8 and fixed.count("\ufffd") == text.count("\ufffd") else text).translate(_C1)
