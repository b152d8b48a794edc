"""Where sentences end."""

import unicodedata
from collections.abc import Iterable
from itertools import pairwise

import regex

from mtkit.text.languages import language_code
from mtkit.text.tokens.moses_data import prefix_lines, read_prefixes

# A closing quotation mark may stand after a space, as in French; an opening one is not followed by a space.
_CLOSING = r"""(?:["'\p{Pe}\p{Pf}\p{Pi}]|\s[»”›](?!\S)){0,4}+"""
_OPENING = r"""[\s"'¿¡\p{Ps}\p{Pi}\p{Pf}\p{Pd}]{0,6}+"""
_END = r"""
    [。！？｡][。！？!?]*+ (?:[\p{Pe}\p{Pf}]|["'](?!\S))*+ (?![，、；]|(?<=[」』])[とっ])
    | (?<=[\p{Han}\p{Hiragana}\p{Katakana}]) [!?]++ (?=[\p{Han}\p{Katakana}])
    | (?<![STOPS]) (?P<stop>[STOPS]++) (?P<closing>CLOSING) \s++ (?=OPENING (?P<next>[^\p{Ll},;:STOPS\p{Pe}]))
"""
_LAST_WORD = regex.compile(r"(?r)[\w.-]*+$")
_DOTTED = regex.compile(r"(?:\p{L}{1,2}\.-?)+\p{L}|\p{Lu}\p{M}*")  # U.S, e.g, J.-P, or an initial
_SHORT = regex.compile(r"\p{Lu}\p{Ll}{1,2}")
_ITEM = regex.compile(r"\s*(?:\d{1,3}(?:\.\d+)*|[IVX]+|[a-z])")
_REACH = 40  # characters before a stop that can matter


class SentenceSplitter:
    """`SentenceSplitter("en")("Dr. Li is in. Ask her.")` gives the two sentences.

    The abbreviations are Moses's for the language, and those given, in the lines of a non-breaking prefix file. For a
    language that Moses lacks, or none, they are the English ones and every capitalised word of up to three letters.
    """

    def __init__(self, language: str | None = None, abbreviations: Iterable[str] = ()) -> None:
        self.language = language and language_code(language)
        listed = prefix_lines(self.language or "en")
        self._listed = self.language == "en" or listed != prefix_lines("en")
        own = (unicodedata.normalize("NFC", line.strip().removesuffix(".")) for line in abbreviations)
        self._always, self._before_numbers = read_prefixes([*listed, *own])
        stops = r"\p{Sentence_Terminal}…" + (";\u037e" if self.language == "el" else "")
        pattern = _END.replace("STOPS", stops).replace("CLOSING", _CLOSING).replace("OPENING", _OPENING)
        self._end = regex.compile(pattern, regex.VERBOSE)
        self._stop = regex.compile(f"[{stops}]")

    def __call__(self, text: str) -> list[str]:
        """The sentences. Only the white space between them is lost."""
        ends = [0]
        for stop in self._stop.finditer(text, 0, len(text) - 1):  # many times quicker than the whole pattern
            end = self._end.match(text, stop.start()) if stop.start() >= ends[-1] else None
            if end and not (end["stop"] == "." and not end["closing"] and self._goes_on(text, ends[-1], end)):
                ends.append(end.end())
        return cut(text, ends[1:])

    def _goes_on(self, text: str, start: int, stop: "regex.Match[str]") -> bool:
        """Is this the full stop of an abbreviation, or of an item's number?"""
        before = unicodedata.normalize("NFC", text[max(start, stop.start() - _REACH) : stop.start()])
        word = _LAST_WORD.search(before)[0]
        return bool(
            word in self._always
            or (word in self._before_numbers and stop["next"].isdigit())
            or _DOTTED.fullmatch(word)
            or (not self._listed and _SHORT.fullmatch(word))
            or _ITEM.fullmatch(before)
        )


def cut(text: str, places: Iterable[int]) -> list[str]:
    """The parts between these places, stripped; none is empty."""
    return [part for start, end in pairwise([0, *places, len(text)]) if (part := text[start:end].strip())]
