"""For each script: the average length of one character in translation, and whether it uses spaces."""

from typing import NamedTuple

# For a character class of the `regex` package: the common scripts that are written without spaces.
CJK_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}"
UNSPACED_SCRIPTS = CJK_SCRIPTS + r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"


class Script(NamedTuple):
    weight: float = 1.0  # the number of Latin letters that one character corresponds to
    spaced: bool = True  # are words separated by spaces?


_HAN, _KANA, _HANGUL = Script(3.6, False), Script(1.65, False), Script(2.4)
# The weights make software messages and news about as long as in the average European language.
_RANGES = (
    (0x0370, 0x03FF, Script(0.95)),  # Greek
    (0x0590, 0x05FF, Script(1.45)),  # Hebrew
    (0x0600, 0x06FF, Script(1.25)),  # Arabic
    (0x0900, 0x0B7F, Script(1.1)),  # Devanagari to Oriya
    (0x0E00, 0x0EFF, Script(1.15, False)),  # Thai, Lao
    (0x0F00, 0x0FFF, Script(0.85, False)),  # Tibetan
    (0x1000, 0x109F, Script(0.95, False)),  # Myanmar
    (0x1200, 0x139F, Script(1.7)),  # Ethiopic, a syllabary
    (0x1780, 0x17FF, Script(1.05, False)),  # Khmer
    (0x1950, 0x19DF, Script(1.0, False)),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF, Script(1.0, False)),  # Tai Tham
    (0x1B00, 0x1B7F, Script(1.0, False)),  # Balinese
    (0x3040, 0x30FF, _KANA),
    (0x3400, 0x9FFF, _HAN),
    (0xA980, 0xA9FF, Script(1.0, False)),  # Javanese, more Myanmar
    (0xAA60, 0xAADF, Script(1.0, False)),  # more Myanmar, Tai Viet
    (0xAC00, 0xD7A3, _HANGUL),
    (0xF900, 0xFAFF, _HAN),
    (0xFF66, 0xFF9F, _KANA),
    (0x20000, 0x3FFFF, _HAN),
)


def script_of(character: str) -> Script:
    point = ord(character)
    return next((script for first, last, script in _RANGES if first <= point <= last), Script())
