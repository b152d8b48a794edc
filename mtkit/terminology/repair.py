"""Fuzzy match repair, as a three-way merge.

A model translates both the new source and the match's source. Where its two translations agree, the sources mean the
same, so the approved wording is kept. Where they differ, the model's new wording is taken.
"""

from collections.abc import Iterator
from typing import NamedTuple

import regex
from rapidfuzz.distance import LCSseq

from mtkit.terminology.words import WORD, words
from mtkit.text.spans import SpanFinder

MIN_CONTENT_LETTERS = 5  # a shorter word is likely an article or a preposition
CONFLICT_REACH = 3  # in words that all three versions share

_TOKEN = regex.compile(rf"(?:{WORD.pattern})['’]?|\S", regex.V1)
_ENDING = regex.compile(r"(?<![\s.:…!?。：！？])[\s.:…!?。：！？]+\Z")
_FINDER = SpanFinder()


class _Token(NamedTuple):
    key: str  # what is compared
    text: str  # with the spaces before it


class _Region(NamedTuple):
    """The three versions of the text before an anchor, which is a token that they all share."""

    old: list[str]
    approved: list[_Token]
    new: list[_Token]
    approved_anchor: list[_Token]  # empty at the end; the two may differ in their spacing
    new_anchor: list[_Token]


def repaired(old_source: str, approved: str, old_output: str, source: str, output: str) -> str | None:
    """The approved translation of `old_source`, changed to suit `source`. None if the outputs cannot show how."""
    if source == old_source:
        return approved
    if _ENDING.sub("", source) == _ENDING.sub("", old_source):
        return _ENDING.sub("", approved) + "".join(_ENDING.findall(output))
    if output == old_output and words(source) != words(old_source):
        return None
    return _merged(approved, old_output, output)


def _merged(approved: str, old_output: str, new_output: str) -> str:
    regions = list(_regions(_tokens(old_output), _tokens(approved), _tokens(new_output)))
    conflicts = [_keys(one.new) != one.old != _keys(one.approved) and _has_content(one.approved) for one in regions]
    merged: list[_Token] = []
    for index, region in enumerate(regions):
        # Words that only the translator wrote may belong to wording that a conflict has replaced.
        is_near_conflict = any(conflicts[max(0, index - CONFLICT_REACH) : index + CONFLICT_REACH + 1])
        is_left_over = is_near_conflict and not region.old and _has_content(region.approved)
        if conflicts[index] and (joined := _side_by_side(region)):
            merged += joined + region.approved_anchor
        elif region.old == _keys(region.new) and not is_left_over:
            merged += region.approved + region.approved_anchor
        else:
            merged += region.new + region.new_anchor
    return "".join(token.text for token in merged).strip()


def _side_by_side(region: _Region) -> list[_Token]:
    """Both changes, if one replaces the start of the region and the other its end. Otherwise nothing."""
    old = region.old
    for first, second in ((region.new, region.approved), (region.approved, region.new)):
        for cut in range(1, len(old)):
            head, tail = old[:cut], old[cut:]
            if _keys(first)[-len(tail) :] == tail and _keys(second)[:cut] == head:
                return first[: -len(tail)] + second[cut:]
    return []


def _regions(old: list[_Token], approved: list[_Token], new: list[_Token]) -> Iterator[_Region]:
    in_approved, in_new = _kept(old, approved), _kept(old, new)
    anchors = [(index, in_approved[index], in_new[index]) for index in sorted(in_approved.keys() & in_new.keys())]
    old_start = approved_start = new_start = 0
    for old_end, approved_end, new_end in [*anchors, (len(old), len(approved), len(new))]:
        yield _Region(
            old=_keys(old[old_start:old_end]),
            approved=approved[approved_start:approved_end],
            new=new[new_start:new_end],
            approved_anchor=approved[approved_end : approved_end + 1],
            new_anchor=new[new_end : new_end + 1],
        )
        old_start, approved_start, new_start = old_end + 1, approved_end + 1, new_end + 1


def _tokens(text: str) -> list[_Token]:
    ranges, position = [], 0
    for span in _FINDER.find(text):
        ranges += [*(token.span() for token in _TOKEN.finditer(text, position, span.start)), (span.start, span.end)]
        position = span.end
    ranges += [token.span() for token in _TOKEN.finditer(text, position)]
    previous_ends = [0, *(end for _, end in ranges)]
    return [
        _Token(text[start:end].replace("’", "'"), text[previous:end])
        for previous, (start, end) in zip(previous_ends, ranges, strict=False)
    ]


def _has_content(tokens: list[_Token]) -> bool:
    return any(len(token.key) >= MIN_CONTENT_LETTERS and token.key.isalpha() for token in tokens)


def _keys(tokens: list[_Token]) -> list[str]:
    return [token.key for token in tokens]


def _kept(base: list[_Token], other: list[_Token]) -> dict[int, int]:
    """For each token of `base` in their longest common subsequence, its index in `other`."""
    blocks = LCSseq.editops(_keys(base), _keys(other)).as_matching_blocks()
    return {block.a + offset: block.b + offset for block in blocks for offset in range(block.size)}
