"""The state of tokenisation: the text, and where the rules have inserted spaces so far."""

from collections.abc import Iterable, Mapping

import numpy as np

from mtkit.text.points import code_points
from mtkit.text.tokens.characters import (
    ALPHA,
    FIRST_FREE_FLAG,
    LINE_END,
    SPACE,
    WHITESPACE,
    Codes,
    Flags,
    Mask,
    Positions,
    delete_at,
    doubled_spaces,
    normalize_spaces,
)
from mtkit.text.tokens.protected import Span

ALNUM, NUMBER, LOWER, CONTROL, ATTACHED, PUNCTUATION = (FIRST_FREE_FLAG << shift for shift in range(6))

# Marks protected text; real control characters are removed first. Moses's placeholder starts with a capital and
# ends with a digit, so the rules see those characters on each side.
PROTECTED = 1


class Cuts:
    """Moses rewrites a line once for each rule. Here the text is fixed, and only `gaps` changes.

    `codes` is what will be written, `visible` is what the rules read, and `gaps[i]` counts the spaces inserted
    before character i. The count matters: two matches of one rule cannot share a space.
    """

    def __init__(self, text: str, table: Flags) -> None:
        codes = code_points(text)
        flags = table.take(codes)
        normalize_spaces(codes, flags)
        codes, flags = delete_at(doubled_spaces(codes), codes, flags)
        codes, flags = delete_at(np.flatnonzero(flags & CONTROL != 0), codes, flags)
        doubled = doubled_spaces(codes)  # a control character was between them
        self.codes, self.flags = delete_at(doubled, codes, flags)
        self.table = table
        self.visible = self.codes.copy()
        self.gaps = np.zeros(len(self.codes), np.uint8)
        self.gaps[doubled - np.arange(len(doubled))] = 1
        self.marks = np.flatnonzero(self.flags & PUNCTUATION != 0)
        self._mark_codes = self.codes[self.marks]
        self._edge_spaces = np.empty(0, np.intp)
        self._replacements: list[tuple[Positions, Codes]] = []

    def protect(self, spans: Iterable[Span]) -> None:
        for start, end in spans:
            self.visible[start:end] = PROTECTED
            self.flags[start:end] = ALPHA | ALNUM
            self.gaps[start:end] = 0

    def strip(self) -> None:
        """Make a space at either end of a line part of the line end."""
        ends = np.flatnonzero(self.visible == LINE_END)
        neighbours = np.concatenate([ends[1:] - 1, ends[:-1] + 1])
        self._edge_spaces = neighbours[self.visible[neighbours] == SPACE]
        self.visible[self._edge_spaces] = LINE_END
        self.gaps[self._edge_spaces] = 0

    def find(self, mark: str) -> Positions:
        positions = self.marks[np.flatnonzero(self._mark_codes == ord(mark))]
        return positions[self.visible[positions] == ord(mark)]  # a rule may have hidden some since

    def read_as(self, mark: str, other: str) -> None:
        """Make the rules treat `mark` as `other`."""
        self.visible[self.find(mark)] = ord(other)
        self._mark_codes = self.visible[self.marks]

    def left(self, positions: Positions) -> Codes:
        codes = self.visible[positions - 1]
        codes[codes == PROTECTED] = ord("0")
        codes[self.gaps[positions] > 0] = SPACE
        return codes

    def right(self, positions: Positions) -> Codes:
        codes = self.visible[positions + 1]
        codes[codes == PROTECTED] = ord("X")
        codes[self.gaps[positions + 1] > 0] = SPACE
        return codes

    def has(self, codes: Codes, flags: int) -> Mask:
        return self.table[codes] & flags != 0

    def lacks(self, codes: Codes, flags: int) -> Mask:
        """As with a negated class in a regex, the end of the line does not match."""
        return (self.table[codes] & flags == 0) & (codes != LINE_END)

    def cut(self, positions: Positions, before: bool = True, after: bool = True, reach: int = 0) -> None:
        """Put spaces around characters, for a rule whose matches also consume `reach` neighbours."""
        if reach and len(positions) > 1:
            positions = np.delete(positions, self._overlapped(positions, reach))
        if before:
            self.gaps[positions] += 1
        if after:
            self.gaps[positions + 1] += 1

    def _overlapped(self, positions: Positions, reach: int) -> list[int]:
        """Which matches a regex would miss, because the match before has consumed what they need."""
        missed: list[int] = []
        last_match = 0
        for index in (np.flatnonzero(np.diff(positions) <= reach) + 1).tolist():
            if not missed or missed[-1] != index - 1:
                last_match = positions[index - 1]
            position = positions[index]
            distance = position - last_match + int(self.gaps[last_match + 1 : position + 1].sum())
            if distance <= reach and self.visible[position - 1] != PROTECTED:  # hidden text is never one character
                missed.append(index)
        return missed

    def token_starts(self, positions: Positions) -> Positions:
        """The start of the token at each position."""
        begins = self.gaps > 0
        begins[1:] |= self.flags[:-1] & WHITESPACE != 0
        starts = np.flatnonzero(begins)
        return starts[np.searchsorted(starts, positions, "right") - 1]

    def replace_at(self, positions: Positions, replacement: str) -> None:
        """Replace the character at each position with this string."""
        if len(positions):
            self._replacements.append((positions, code_points(replacement)))

    def escape(self, entities: Mapping[str, str]) -> None:
        """Replace special characters with entities, also in protected text."""
        output = self.codes[self.marks]
        for mark, entity in entities.items():
            self.replace_at(self.marks[np.flatnonzero(output == ord(mark))], entity)

    def output(self) -> Codes:
        """The output text: one space at each cut, and all replacements applied."""
        cuts = np.flatnonzero(self.gaps > 0)
        cuts = cuts[(self.flags[cuts - 1] | self.flags[cuts]) & WHITESPACE == 0]
        extra_slots = [np.repeat(positions + 1, len(replacement) - 1) for positions, replacement in self._replacements]
        slots = np.sort(np.concatenate([cuts, *extra_slots]), kind="stable")
        kept = np.ones(len(self.codes) + len(slots), np.bool_)
        kept[slots + np.arange(len(slots))] = False
        text = np.full(len(kept), SPACE, np.uint32)
        text[kept] = self.codes
        for positions, replacement in self._replacements:
            moved = positions + np.searchsorted(slots, positions, "right")
            for offset, code in enumerate(replacement):
                text[moved + offset] = code
        if len(self._edge_spaces):
            return np.delete(text, self._edge_spaces + np.searchsorted(slots, self._edge_spaces, "right"))
        return text
