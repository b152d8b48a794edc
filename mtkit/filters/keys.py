"""Hash keys of records and of their sides."""

import unicodedata
from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_128_digest

from mtkit.filters.measure import CharacterTable
from mtkit.streams import Block
from mtkit.text.points import code_points

# 96 of the 128 bits are used: the probability of a collision among a billion records is below 1e-11.
KEY = np.dtype([("high", "<u8"), ("low", "<u4"), ("unused", "<u4")])
_NO_BREAK_SPACES = "\xa0\u202f\u2007"


def keys_of(texts: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(map(xxh3_128_digest, texts)), KEY)


def record_keys(block: Block, first: int, last: int) -> np.ndarray:
    """A key for each record, from its sides `first` to `last`."""
    if _are_whole_lines(block, first, last):
        return keys_of(block.lines())
    return keys_of([text + b"\n" for text in block.slices(block.spans(first)[0], block.spans(last)[1])])


def duplicate_keys(block: Block, first: int, last: int) -> np.ndarray:
    """Like `record_keys`, but a no-break space equals a plain one."""
    plain = plain_spaces(block)
    # Test the original block: its tab positions are needed later anyway, and those of the copy are not.
    return keys_of(plain.lines()) if _are_whole_lines(block, first, last) else record_keys(plain, first, last)


def _are_whole_lines(block: Block, first: int, last: int) -> bool:
    """Do these sides make up the whole line? Splitting into lines is several times faster than slicing sides."""
    return (first, last) == (0, block.sides - 1) and block.widths.max(initial=0) <= block.sides


def plain_spaces(block: Block) -> Block:
    """The block with a plain space for each no-break space."""
    # The non-ASCII text is short, and the UTF-8 check has already extracted it.
    spaces = [space.encode() for space in _NO_BREAK_SPACES if space in block.non_ascii_text]
    if not spaces:
        return block
    # Replacing several bytes is slow. So the extra bytes become 0xFF, which is never in UTF-8, and are then deleted.
    data = bytearray(block.data)
    array = np.frombuffer(data, np.uint8)
    for space in spaces:
        starts = block.find(space)
        array[starts] = ord(" ")
        for index in range(1, len(space)):
            array[starts + index] = 0xFF
    return Block(bytes(data).replace(b"\xff", b""), block.columns)


def side_hashes(block: Block, side: int) -> np.ndarray:
    """A 64-bit hash of each source (0) or target (1)."""
    return record_keys(block, side, side)["high"].copy()


def letters_only(block: Block) -> Block:
    """The block without case, accents, digits, punctuation or spaces. Cells with no letter stay as they are."""
    text = block.data.decode()
    points = code_points(text)
    folded = _FOLDED(points)
    if (folded == _EXPANDS).any():
        for point in set(points[folded == _EXPANDS].tolist()):
            text = text.replace(chr(point), _fold(chr(point)))
        folded = _FOLDED(code_points(text))
    kept = folded > (ord("\t") if block.columns == 1 else 0)
    result = Block(folded.compress(kept).tobytes().decode("utf-32-le").encode(), block.columns)
    starts, ends = result.cell_spans
    without_letters = np.flatnonzero((starts == ends) & (block.cell_spans[0] < block.cell_spans[1]))
    return result.with_cells({cell: block.cell_text(cell).encode() for cell in without_letters.tolist()})


_EXPANDS = 0x110000  # marks a character that folds to more than one
_STROKED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "œ": "oe", "æ": "ae"})


def _fold(character: str) -> str:
    if character in "\t\n":
        return character
    parts = unicodedata.normalize("NFKD", character).casefold().translate(_STROKED)
    # Other combining marks are kept, since they include the vowels of Indic scripts.
    letters = [c for c in parts if unicodedata.category(c)[0] in "LM" and not "\u0300" <= c <= "\u036f"]
    return unicodedata.normalize("NFC", "".join(letters))


def _folded_point(character: str) -> int:
    folded = _fold(character)
    return _EXPANDS if len(folded) > 1 else ord(folded or "\0")


_FOLDED = CharacterTable(_folded_point, np.uint32)
