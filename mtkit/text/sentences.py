"""Where sentences end."""

import unicodedata
from collections.abc import Iterable
from itertools import pairwise

import regex

from mtkit.text import sentence_words
from mtkit.text.languages import language_code
from mtkit.text.tokens.moses_data import prefix_lines, read_prefixes

# A closing quotation mark may stand after a space, as in French; an opening one is not followed by a space.
_CLOSING = r"""(?:["'\p{Pe}\p{Pf}\p{Pi}]|\s[»”›](?!\S)){0,4}+"""
_OPENING = r"""[\s"'¿¡\p{Ps}\p{Pi}\p{Pf}\p{Pd}]{0,6}+"""
# Georgian letters count as lower case in Unicode, but its sentences start with them.
_END = r"""
    [。！？｡][。！？!?]*+ (?:[\p{Pe}\p{Pf}]|["'](?!\S))*+ (?![，、；]|(?<=[」』])[とっ])
    | (?<=[\p{Han}\p{Hiragana}\p{Katakana}]) [!?]++ (?=[\p{Han}\p{Katakana}])
    | (?<=[\p{L}\p{M}]\ ?) (?:[।॥።፧။។۔؟։]++|፡፡|།(?:\ ?།)*+) (?=\s*+\p{L})
    | (?<![STOPS\p{Ps}]) (?P<stop>[STOPS]++) (?P<closing>CLOSING) \s++
      (?=OPENING (?P<next>\p{Georgian}|[^\p{Ll},;:STOPS\p{Pe}]))
"""
# Stops of one language only: the Greek question mark, and the colons that are typed for Armenian and Ethiopic stops.
_LANGUAGE_STOPS = {"el": ";\u037e", "hy": ":", "am": ":", "ti": ":"}
_LAST_WORD = regex.compile(r"(?r)[\w.-]*+$")
_NEXT_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]{0,20}+(?![.-])")
_ALPHANUMERIC = regex.compile(r"[\p{L}\p{N}]")
_INITIALS = regex.compile(r"(?:\p{Lu}\p{M}*\.?-)?\p{Lu}\p{M}*|[\p{Georgian}\p{Hebrew}\p{Arabic}\p{Ethiopic}](?<=\p{L})")
_DOTTED = regex.compile(
    r"(?:(?:\p{L}\p{M}*){1,2}\.-?)+(?:\p{L}\p{M}*)|(?:\p{Lo}\p{M}*){1,2}(?:\.(?:\p{Lo}\p{M}*){1,2})+"
)
_THAI = regex.compile(r"[\w.]*[\p{Thai}]")  # Thai uses the full stop for abbreviations only
_SHORT = regex.compile(r"\p{Lu}\p{Ll}{1,2}")
_ITEM = regex.compile(r"\s*\(?(?:\d{1,3}(?:\.\d+)*|[IVX]+|[a-z])")
# 120, a range, a day and month, or a Roman numeral; but not the end of a score or a decimal, as in 3:1 or 2,5.
_ORDINAL = regex.compile(r"(?r)(?<![\w.]|\d[:,])(?:(?:[0-3]?\d\.)?[01]?\d|\d{1,3}|[IVXL]{1,7})$")
_GERMAN_LARGE_ORDINAL = regex.compile(r"(?ir)\b(?:d(?:e[mnrs]|ie|as)|zu[mr]|(?:ihr|sein|unser)\w{0,2})\s[\d.]+\d$")
_DAY = r"[0-3]?\d"
_DATE = regex.compile(
    rf"(?<![\d.,:])(?:{_DAY}\.\s?{_DAY}\.\s?\d{{4}}|\d{{4}}\.\s?{_DAY}\.\s?{_DAY}(?:\.\s\p{{Lo}})?)(?!\d)"
)
_CONTEXT = 40  # characters before a stop that can matter


class SentenceSplitter:
    """`SentenceSplitter("en")("Dr. Li is in. Ask her.")` gives the two sentences.

    The abbreviations are Moses's for the language, those of `sentence_words`, and those passed in as the lines of a
    non-breaking prefix file. For a language that Moses lacks, or none, the English ones are used, and every
    capitalised word of up to three letters may be one.
    """

    def __init__(self, language: str | None = None, abbreviations: Iterable[str] = ()) -> None:
        self.language = language and language_code(language)
        code = "no" if self.language in ("nb", "nn") else self.language or ""
        listed = prefix_lines(code or "en")
        self._listed = code == "en" or listed != prefix_lines("en")
        self._has_ordinals = code in sentence_words.ORDINAL_LANGUAGES
        self._starters = set(sentence_words.SENTENCE_STARTERS.get(code, "").split())
        # Moses lists some ordinal numbers as abbreviations; here one rule decides for all of them.
        listed = [line for line in listed if not (self._has_ordinals and _ORDINAL.fullmatch(line.split(" ")[0]))]
        built_in = f"{sentence_words.TITLES} {sentence_words.ABBREVIATIONS.get(code or 'en', '')}".split()
        own = [unicodedata.normalize("NFC", line.strip().removesuffix(".")) for line in abbreviations]
        self._always, self._before_numbers = read_prefixes([*listed, *built_in, *own])
        self._may_end = set(sentence_words.MAY_END.split()) - set(own)
        for word in sentence_words.BEFORE_NUMBERS.split():
            self._before_numbers |= {word, word.capitalize()}
        stops = r"\p{Sentence_Terminal}…" + _LANGUAGE_STOPS.get(code, "")
        pattern = _END.replace("STOPS", stops).replace("CLOSING", _CLOSING).replace("OPENING", _OPENING)
        self._end = regex.compile(pattern, regex.VERBOSE)
        self._stop = regex.compile(f"[{stops}།፡]")

    def __call__(self, text: str) -> list[str]:
        """The sentences. Only the white space between them is lost."""
        ends = [0]
        for stop in self._stop.finditer(text, 0, len(text) - 1):  # many times quicker than the whole pattern
            end = self._end.match(text, stop.start()) if stop.start() >= ends[-1] else None
            if end and not (end["stop"] and self._continues(text, ends[-1], end)):
                ends.append(end.end())
        if len(ends) == 1:  # most lines
            sentence = text.strip()
            return [sentence] if sentence else []
        return cut(text, ends[1:])

    def _continues(self, text: str, start: int, stop: "regex.Match[str]") -> bool:
        """Does the sentence that begins at `start` continue after this stop?"""
        before = unicodedata.normalize("NFC", text[max(start, stop.start() - _CONTEXT) : stop.start()])
        if not _ALPHANUMERIC.search(before):  # "... And so"
            return True
        if stop["stop"] == ":":
            return self.language != "hy"  # Ethiopic's stop is two colons
        if stop["stop"] != "." or stop["closing"] not in ("", ")"):
            return False
        word, before_number = _LAST_WORD.search(before)[0], stop["next"].isdigit()
        if _ITEM.fullmatch(before) or (before_number and word in self._before_numbers):
            return True
        if word[-1:].isdigit() and _is_within_date(text, stop.start()):
            return True
        if self._has_ordinals and self._is_ordinal(before):
            return not self._starts_sentence(text, stop)
        if _INITIALS.fullmatch(word) or _THAI.fullmatch(word):
            return True
        if word in self._always and word not in self._may_end:
            return True
        if word in self._always or _DOTTED.fullmatch(word) or (not self._listed and _SHORT.fullmatch(word)):
            return not self._starts_sentence(text, stop)
        return False

    def _is_ordinal(self, before: str) -> bool:
        return bool(_ORDINAL.search(before) or (self.language == "de" and _GERMAN_LARGE_ORDINAL.search(before)))

    def _starts_sentence(self, text: str, stop: "regex.Match[str]") -> bool:
        """Is the next word one that has a capital only at the start of a sentence?"""
        word = _NEXT_WORD.match(text, stop.start("next"))
        return bool(word) and unicodedata.normalize("NFC", word[0]) in self._starters


def _is_within_date(text: str, position: int) -> bool:
    """As in 3. 10. 2018 or 2018. 10. 3."""
    return any(
        date.start() < position < date.end() for date in _DATE.finditer(text, max(position - 14, 0), position + 14)
    )


def cut(text: str, offsets: Iterable[int]) -> list[str]:
    """The parts between these offsets, stripped; none is empty."""
    return [part for start, end in pairwise([0, *offsets, len(text)]) if (part := text[start:end].strip())]
