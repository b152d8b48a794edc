"""Lines on their way to tokens: where the rules have put spaces so far."""

from collections.abc import Iterable, Mapping

import numpy as np

from mtkit.text.points import code_points
from mtkit.text.tokens.characters import (
    ALPHA,
    BLANK,
    FIRST_FREE_FLAG,
    LINE_END,
    SPACE,
    Codes,
    Flags,
    Mask,
    Places,
    doubled_spaces,
    plain_spaces,
    without,
)
from mtkit.text.tokens.protected import Span

ALNUM, NUMBER, LOWER, CONTROL, ATTACHED, PUNCTUATION = (FIRST_FREE_FLAG << shift for shift in range(6))

# Control characters are removed first, so one is free to stand for protected text. Moses's own stand-in
# starts with a capital and ends with a digit, and the rules on each side see just that.
HIDDEN = 1


class Cuts:
    """Moses rewrites a line once for each rule. Here the text stays put and only `gaps` changes.

    `codes` is what will be written, `seen` is what the rules read, and `gaps[i]` counts the spaces put
    before character i. The count matters: two matches of one rule cannot share a space.
    """

    def __init__(self, text: str, table: Flags) -> None:
        codes = code_points(text)
        flags = table.take(codes)
        plain_spaces(codes, flags)
        codes, flags = without(doubled_spaces(codes), codes, flags)
        codes, flags = without(np.flatnonzero(flags & CONTROL != 0), codes, flags)
        doubled = doubled_spaces(codes)  # a control character stood between them
        self.codes, self.flags = without(doubled, codes, flags)
        self.table = table
        self.seen = self.codes.copy()
        self.gaps = np.zeros(len(self.codes), np.uint8)
        self.gaps[doubled - np.arange(len(doubled))] = 1
        self.marks = np.flatnonzero(self.flags & PUNCTUATION != 0)
        self._mark_codes = self.codes[self.marks]
        self._margins = np.empty(0, np.intp)
        self._spellings: list[tuple[Places, Codes]] = []

    def hide(self, spans: Iterable[Span]) -> None:
        for start, end in spans:
            self.seen[start:end], self.flags[start:end], self.gaps[start:end] = HIDDEN, ALPHA | ALNUM, 0

    def strip(self) -> None:
        """Make a space at either end of a line part of the line end."""
        ends = np.flatnonzero(self.seen == LINE_END)
        beside = np.concatenate([ends[1:] - 1, ends[:-1] + 1])
        self._margins = beside[self.seen[beside] == SPACE]
        self.seen[self._margins], self.gaps[self._margins] = LINE_END, 0

    def find(self, mark: str) -> Places:
        places = self.marks[np.flatnonzero(self._mark_codes == ord(mark))]
        return places[self.seen[places] == ord(mark)]  # a rule may have hidden some since

    def read_as(self, mark: str, other: str) -> None:
        """Let the rules take one mark for another."""
        self.seen[self.find(mark)] = ord(other)
        self._mark_codes = self.seen[self.marks]

    def left(self, places: Places) -> Codes:
        codes = self.seen[places - 1]
        codes[codes == HIDDEN] = ord("0")
        codes[self.gaps[places] > 0] = SPACE
        return codes

    def right(self, places: Places) -> Codes:
        codes = self.seen[places + 1]
        codes[codes == HIDDEN] = ord("X")
        codes[self.gaps[places + 1] > 0] = SPACE
        return codes

    def has(self, codes: Codes, flags: int) -> Mask:
        return self.table[codes] & flags != 0

    def lacks(self, codes: Codes, flags: int) -> Mask:
        """Like a negated class in a regex, this needs a character: the end of the line will not do."""
        return (self.table[codes] & flags == 0) & (codes != LINE_END)

    def cut(self, places: Places, before: bool = True, after: bool = True, reach: int = 0) -> None:
        """Put spaces around characters, for a rule whose matches also consume `reach` neighbours."""
        if reach and len(places) > 1:
            places = np.delete(places, self._overlapped(places, reach))
        if before:
            self.gaps[places] += 1
        if after:
            self.gaps[places + 1] += 1

    def _overlapped(self, places: Places, reach: int) -> list[int]:
        """Which matches a regex would miss, because the match before has consumed what they need."""
        missed: list[int] = []
        taken = 0
        for index in (np.flatnonzero(np.diff(places) <= reach) + 1).tolist():
            if not missed or missed[-1] != index - 1:
                taken = places[index - 1]
            place = places[index]
            distance = place - taken + int(self.gaps[taken + 1 : place + 1].sum())
            if distance <= reach and self.seen[place - 1] != HIDDEN:  # hidden text is never one character
                missed.append(index)
        return missed

    def token_starts(self, places: Places) -> Places:
        """Where the token that holds each place begins."""
        begins = self.gaps > 0
        begins[1:] |= self.flags[:-1] & BLANK != 0
        starts = np.flatnonzero(begins)
        return starts[np.searchsorted(starts, places, "right") - 1]

    def respell(self, places: Places, spelling: str) -> None:
        """Write several characters in place of each of these."""
        if len(places):
            self._spellings.append((places, code_points(spelling)))

    def escape(self, entities: Mapping[str, str]) -> None:
        """Respell marks, hidden or not."""
        written = self.codes[self.marks]
        for mark, entity in entities.items():
            self.respell(self.marks[np.flatnonzero(written == ord(mark))], entity)

    def written(self) -> Codes:
        """The text with one space at each cut, and with its new spellings."""
        cuts = np.flatnonzero(self.gaps > 0)
        cuts = cuts[(self.flags[cuts - 1] | self.flags[cuts]) & BLANK == 0]
        room = [np.repeat(places + 1, len(spelling) - 1) for places, spelling in self._spellings]
        slots = np.sort(np.concatenate([cuts, *room]), kind="stable")
        kept = np.ones(len(self.codes) + len(slots), np.bool_)
        kept[slots + np.arange(len(slots))] = False
        text = np.full(len(kept), SPACE, np.uint32)
        text[kept] = self.codes
        for places, spelling in self._spellings:
            moved = places + np.searchsorted(slots, places, "right")
            for offset, code in enumerate(spelling):
                text[moved + offset] = code
        if len(self._margins):
            return np.delete(text, self._margins + np.searchsorted(slots, self._margins, "right"))
        return text
