"""The search through one sentence: a stack of hypotheses for each number of source words covered.

A hypothesis is an arc of a lattice. Arcs that can go on in the same ways form a node, named by the best of them.
"""

import heapq

import numpy as np
from numba import njit

from mtkit.lexicon.ngrams import advance
from mtkit.smt.model import ORDER
from mtkit.smt.table import LONGEST_PHRASE

DISTORTION_LIMIT = (
    6  # the distortion limit: a phrase lies within so many words, counted from the first untranslated one
)

# A translation of a source phrase. `estimate` is `score` with a guess at the language model's.
OPTION = np.dtype([("score", "f4"), ("estimate", "f4"), ("turns", "f4", 4), ("first", "i4"), ("last", "i4")])
# `gap` is the first untranslated word, and bit i of `mask` tells whether word gap + i is translated.
_PLACE = [(name, "i4") for name in ("previous", "option", "end", "gap", "mask", "jump", "left", "right")]
_OFFER = np.dtype([*_PLACE, ("last", "i4"), ("score", "f4"), ("future", "f4")])
_CONTEXT = ORDER - 1
_LANGUAGE = [("state", "i8"), ("words", "i4", _CONTEXT), ("rests", "f4", _CONTEXT), ("known", "i4"), ("fluency", "f4")]
ARC = np.dtype([*_PLACE, *_LANGUAGE, ("worse", "i4"), ("score", "f4"), ("total", "f4")], align=True)
_LOST = -1e30


@njit(cache=True, nogil=True, error_model="numpy")
def lattice(
    spans: np.ndarray,
    options: np.ndarray,
    ids: np.ndarray,
    words: np.ndarray,
    table: np.ndarray,
    fluency: float,
    distortion: float,
    size: int,
    tries: int,
) -> tuple[np.ndarray, int]:
    """The arcs, and the final node. `spans[start, length - 1]` bounds a phrase's options, which come best first.

    Each word must have an option. A stack tries so many of the most promising extensions, and keeps `size`.
    """
    length, ahead = len(spans), _futures(spans, options)
    line, chances = np.empty(ORDER + LONGEST_PHRASE, np.int32), np.empty(ORDER + LONGEST_PHRASE, np.float32)
    rests = np.empty(ORDER, np.float32)
    arcs, used = np.empty(length * tries + 1, ARC), 1
    arcs[0].end = arcs[0].gap = arcs[0].mask = arcs[0].score = 0
    arcs[0].known, arcs[0].words[_CONTEXT - 1], arcs[0].rests[0] = 1, len(words) - 1, words[-1].rest
    stacks, filled = np.zeros((length + 1, size), np.int32), np.zeros(length + 1, np.int64)
    filled[0], top = 1, length * 0  # Numba would compile what it calls a second time for a literal 0
    offers = np.empty(size * LONGEST_PHRASE * DISTORTION_LIMIT, _OFFER)
    keys, items = np.empty(len(offers) + tries, np.float32), np.empty(len(offers) + tries, np.int32)
    nodes, slots = np.zeros(2 * tries + 1, np.int32), np.empty(tries, np.int32)
    for covered in range(1, length + 1):
        count = 0
        for width in range(1, min(covered, LONGEST_PHRASE) + 1):
            for rank in range(filled[covered - width]):
                previous = stacks[covered - width, rank]
                old = arcs[previous]
                for offset in range(min(DISTORTION_LIMIT - width, length - width - old.gap) + 1):
                    start, bits = old.gap + offset, ((1 << width) - 1) << offset
                    first, last = spans[start, width - 1, 0], spans[start, width - 1, 1]
                    if first == last or old.mask & bits:
                        continue
                    gap, mask = old.gap, old.mask | bits
                    while mask & 1:
                        gap, mask = gap + 1, mask >> 1
                    offer = offers[count]
                    offer.previous, offer.option, offer.last, offer.gap, offer.mask = previous, first, last, gap, mask
                    offer.end, offer.jump = start + width, abs(start - old.end)
                    offer.left = (2 * old.mask + 1) >> offset & 1
                    offer.right = 2 + (old.mask >> (offset + width) & 1)
                    offer.score = old.score + distortion * offer.jump
                    offer.future = ahead[gap, mask] + distortion * abs(offer.end - gap) * (gap < length)
                    keys[count], items[count] = _promise(offer, options[first]), count
                    count += 1
        _heapify(keys, items, count)
        begun, heads = used, 0
        while keys[0] > _LOST and used < begun + tries:
            offer, arc = offers[items[0]], arcs[used]
            option, old = options[offer.option], arcs[offer.previous]
            for back in range(_CONTEXT):
                line[back], rests[back] = old.words[back], old.rests[back]
            finish = _CONTEXT + option.last - option.first
            for at in range(_CONTEXT, finish):
                line[at] = ids[option.first + at - _CONTEXT]
            line[finish] = len(words) - 2
            finish += covered == length
            arc.known, state = advance(words, table, line, top + _CONTEXT, finish, top + old.known, rests, chances)
            for back in range(_CONTEXT):
                arc.words[back], arc.rests[back] = line[finish - _CONTEXT + back], rests[back]
            chance = 1.0
            for at in range(_CONTEXT, finish):
                chance *= chances[at]
            arc.previous, arc.option, arc.gap, arc.mask = offer.previous, offer.option, offer.gap, offer.mask
            arc.jump, arc.left, arc.right, arc.fluency = offer.jump, offer.left, offer.right, np.log(chance + 1e-300)
            arc.end, arc.state = offer.end * (covered < length), np.int64(state) * (covered < length)
            arc.score = offer.score + option.score + option.turns[arc.left] + option.turns[arc.right]
            arc.score += fluency * arc.fluency
            arc.total, arc.worse = arc.score + offer.future, -1
            slot = ((arc.state & 0xFFFFFF) + arc.mask * 7919 + arc.end * 613) % len(nodes)
            while nodes[slot] >= begun:  # an earlier stack's arc marks a free slot
                other = arcs[nodes[slot]]
                if other.state == arc.state and other.mask == arc.mask and other.end == arc.end:
                    break
                slot = (slot + 1) % len(nodes)
            if nodes[slot] < begun:
                nodes[slot], slots[heads], heads = used, slot, heads + 1
            elif arcs[nodes[slot]].score < arc.score:
                nodes[slot], arc.worse = used, nodes[slot]
            else:
                better = arcs[nodes[slot]]
                while better.worse >= 0 and arcs[better.worse].score >= arc.score:
                    better = arcs[better.worse]
                better.worse, arc.worse = used, better.worse
            used, offer.option = used + 1, offer.option + 1
            keys[0] = _promise(offer, options[offer.option]) if offer.option < offer.last else 2 * _LOST
            _sink(keys, items, top, count)
        for head in range(heads):
            keys[head], items[head] = arcs[nodes[slots[head]]].total, nodes[slots[head]]
        _heapify(keys, items, heads)
        filled[covered] = min(size, heads)
        for rank in range(filled[covered]):
            stacks[covered, rank], keys[0] = items[0], 2 * _LOST
            _sink(keys, items, top, heads)
    return arcs, stacks[length, 0]


@njit(cache=True, nogil=True)
def best_paths(arcs: np.ndarray, final: int, options: np.ndarray, ids: np.ndarray, wanted: int) -> np.ndarray:
    """The arcs of the best paths that differ in their words, laid end to end. Each path starts from node 0.

    Paths grow backwards. One that reaches a node with the same words as a better one is given up.
    """
    steps = [(np.int64(final), -1, 0)]  # an arc, the step after it, and a hash of the words after it
    waiting = [(-np.float64(arcs[final].score), 0)]
    seen, found = {0}, [0]
    while waiting and wanted:
        cost, step = heapq.heappop(waiting)
        while True:
            number, after, spelling = steps[step]
            arc = arcs[number]
            if arc.worse >= 0:
                steps.append((np.int64(arc.worse), after, spelling))
                heapq.heappush(waiting, (cost + arc.score - arcs[arc.worse].score, len(steps) - 1))
            for at in range(options[arc.option].last - 1, options[arc.option].first - 1, -1):
                spelling = (spelling + ids[at] + 1) * 0x1E3779B97F4A7C15
            key = (spelling ^ spelling >> 32) + arc.previous + 1
            if key in seen:
                break
            seen.add(key)
            if not arc.previous:
                while step >= 0:
                    found.append(int(steps[step][0]))
                    step = steps[step][1]
                wanted -= 1
                break
            steps.append((np.int64(arc.previous), step, spelling))
            step = len(steps) - 1
    return np.array(found)[1:]


@njit(cache=True)
def _futures(spans: np.ndarray, options: np.ndarray) -> np.ndarray:
    """For each gap and mask, the estimate of the best way to cover what is left."""
    ahead = np.zeros((len(spans) + 1, 1 << DISTORTION_LIMIT), np.float32)
    for gap in range(len(spans) - 1, -1, -1):
        for mask in range(1 << DISTORTION_LIMIT):
            best = ahead[gap + 1, mask >> 1] if mask & 1 else _LOST
            for width in range(1, min(LONGEST_PHRASE, len(spans) - gap) + 1):
                first, last = spans[gap, width - 1, 0], spans[gap, width - 1, 1]
                if first < last and not mask & ((1 << width) - 1):
                    usual = options[first].turns[1] + options[first].turns[2]
                    best = max(best, options[first].estimate + usual + ahead[gap + width, mask >> width])
            ahead[gap, mask] = best
    return ahead


@njit(cache=True, inline="always")
def _promise(offer: np.record, option: np.record) -> float:
    return offer.score + offer.future + option.estimate + option.turns[offer.left] + option.turns[offer.right]


@njit(cache=True)
def _heapify(keys: np.ndarray, items: np.ndarray, count: int) -> None:
    for at in range(count // 2 - 1, -1, -1):
        _sink(keys, items, at, count)


@njit(cache=True)
def _sink(keys: np.ndarray, items: np.ndarray, at: int, count: int) -> None:
    """Restore a heap that has its highest key first."""
    key, item = keys[at], items[at]
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += child + 1 < count and keys[child + 1] > keys[child]
        if keys[child] <= key:
            break
        keys[at], items[at], at = keys[child], items[child], child
    keys[at], items[at] = key, item
