"""Stack decoding of one sentence, with cube pruning: one stack for each number of source words covered.

A hypothesis is an arc of a lattice. Arcs with the same state are recombined into a node, which the best one represents.
"""

import heapq

import numpy as np
from numba import njit

from mtkit.lexicon.ngrams import advance
from mtkit.smt.model import LM_ORDER
from mtkit.smt.table import MAX_PHRASE_LENGTH

DISTORTION_LIMIT = 6  # a phrase lies within this many words, counted from the first untranslated one

# A translation option for a source phrase. `estimate` is `score` plus an estimate of the language model score.
OPTION = np.dtype([("score", "f4"), ("estimate", "f4"), ("reordering", "f4", 4), ("first", "i4"), ("last", "i4")])
# `gap` is the first untranslated word, and bit i of `mask` tells whether word gap + i is translated.
_COVERAGE = [(name, "i4") for name in ("previous", "option", "end", "gap", "mask", "jump", "left", "right")]
_CANDIDATE = np.dtype([*_COVERAGE, ("last", "i4"), ("score", "f4"), ("future", "f4")])
_CONTEXT = LM_ORDER - 1
_LM_STATE = [("state", "i8"), ("words", "i4", _CONTEXT), ("backoffs", "f4", _CONTEXT), ("known", "i4"), ("lm", "f4")]
# `recombined` links the arcs of one node, best first.
ARC = np.dtype([*_COVERAGE, *_LM_STATE, ("recombined", "i4"), ("score", "f4"), ("total", "f4")], align=True)
_MIN_SCORE = -1e30


@njit(cache=True, nogil=True, error_model="numpy")
def lattice(
    spans: np.ndarray,
    options: np.ndarray,
    ids: np.ndarray,
    words: np.ndarray,
    table: np.ndarray,
    lm_weight: float,
    distortion: float,
    stack_size: int,
    pop_limit: int,
) -> tuple[np.ndarray, int]:
    """The arcs, and the final node. `spans[start, length - 1]` bounds a phrase's options, which come best first.

    Each word must have an option. A stack pops the `pop_limit` best extensions, and keeps `stack_size` nodes.
    """
    length, future_costs = len(spans), _future_costs(spans, options)
    line, probs = np.empty(LM_ORDER + MAX_PHRASE_LENGTH, np.int32), np.empty(LM_ORDER + MAX_PHRASE_LENGTH, np.float32)
    backoffs = np.empty(LM_ORDER, np.float32)
    arcs, used = np.empty(length * pop_limit + 1, ARC), 1
    arcs[0].end = arcs[0].gap = arcs[0].mask = arcs[0].score = 0
    arcs[0].known, arcs[0].words[_CONTEXT - 1], arcs[0].backoffs[0] = 1, len(words) - 1, words[-1].rest
    stacks, filled = np.zeros((length + 1, stack_size), np.int32), np.zeros(length + 1, np.int64)
    filled[0] = 1
    zero = length * 0  # with a literal 0, Numba would compile the called functions a second time
    candidates = np.empty(stack_size * MAX_PHRASE_LENGTH * DISTORTION_LIMIT, _CANDIDATE)
    keys, items = np.empty(len(candidates) + pop_limit, np.float32), np.empty(len(candidates) + pop_limit, np.int32)
    nodes, slots = np.zeros(2 * pop_limit + 1, np.int32), np.empty(pop_limit, np.int32)
    for covered in range(1, length + 1):
        count = 0
        for width in range(1, min(covered, MAX_PHRASE_LENGTH) + 1):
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
                    candidate = candidates[count]
                    candidate.previous, candidate.option, candidate.last, candidate.gap, candidate.mask = (
                        previous,
                        first,
                        last,
                        gap,
                        mask,
                    )
                    candidate.end, candidate.jump = start + width, abs(start - old.end)
                    candidate.left = (2 * old.mask + 1) >> offset & 1
                    candidate.right = 2 + (old.mask >> (offset + width) & 1)
                    candidate.score = old.score + distortion * candidate.jump
                    jump_back = abs(candidate.end - gap) if gap < length else 0
                    candidate.future = future_costs[gap, mask] + distortion * jump_back
                    keys[count], items[count] = _priority(candidate, options[first]), count
                    count += 1
        _heapify(keys, items, count)
        stack_start, heads = used, 0
        while keys[0] > _MIN_SCORE and used < stack_start + pop_limit:
            candidate, arc = candidates[items[0]], arcs[used]
            option, old = options[candidate.option], arcs[candidate.previous]
            for back in range(_CONTEXT):
                line[back], backoffs[back] = old.words[back], old.backoffs[back]
            finish = _CONTEXT + option.last - option.first
            for at in range(_CONTEXT, finish):
                line[at] = ids[option.first + at - _CONTEXT]
            line[finish] = len(words) - 2
            if covered == length:  # score EOS too
                finish += 1
            arc.known, state = advance(words, table, line, zero + _CONTEXT, finish, zero + old.known, backoffs, probs)
            for back in range(_CONTEXT):
                arc.words[back], arc.backoffs[back] = line[finish - _CONTEXT + back], backoffs[back]
            prob = 1.0
            for at in range(_CONTEXT, finish):
                prob *= probs[at]
            arc.previous, arc.option, arc.gap, arc.mask = (
                candidate.previous,
                candidate.option,
                candidate.gap,
                candidate.mask,
            )
            arc.jump, arc.left, arc.right, arc.lm = (
                candidate.jump,
                candidate.left,
                candidate.right,
                np.log(prob + 1e-300),
            )
            if covered < length:
                arc.end, arc.state = candidate.end, np.int64(state)
            else:  # all complete hypotheses are recombined into one node
                arc.end, arc.state = 0, 0
            arc.score = candidate.score + option.score + option.reordering[arc.left] + option.reordering[arc.right]
            arc.score += lm_weight * arc.lm
            arc.total, arc.recombined = arc.score + candidate.future, -1
            slot = ((arc.state & 0xFFFFFF) + arc.mask * 7919 + arc.end * 613) % len(nodes)
            while nodes[slot] >= stack_start:  # an earlier stack's arc marks a free slot
                other = arcs[nodes[slot]]
                if other.state == arc.state and other.mask == arc.mask and other.end == arc.end:
                    break
                slot = (slot + 1) % len(nodes)
            if nodes[slot] < stack_start:
                nodes[slot], slots[heads], heads = used, slot, heads + 1
            elif arcs[nodes[slot]].score < arc.score:
                nodes[slot], arc.recombined = used, nodes[slot]
            else:
                better = arcs[nodes[slot]]
                while better.recombined >= 0 and arcs[better.recombined].score >= arc.score:
                    better = arcs[better.recombined]
                better.recombined, arc.recombined = used, better.recombined
            used, candidate.option = used + 1, candidate.option + 1
            keys[0] = (
                _priority(candidate, options[candidate.option]) if candidate.option < candidate.last else 2 * _MIN_SCORE
            )
            _sift_down(keys, items, zero, count)
        for head in range(heads):
            keys[head], items[head] = arcs[nodes[slots[head]]].total, nodes[slots[head]]
        _heapify(keys, items, heads)
        filled[covered] = min(stack_size, heads)
        for rank in range(filled[covered]):
            stacks[covered, rank], keys[0] = items[0], 2 * _MIN_SCORE
            _sift_down(keys, items, zero, heads)
    return arcs, stacks[length, 0]


@njit(cache=True, nogil=True)
def best_paths(arcs: np.ndarray, final: int, options: np.ndarray, ids: np.ndarray, nbest: int) -> np.ndarray:
    """The concatenated arcs of the n-best paths with distinct words. Each path starts from node 0.

    Paths grow backwards. One that reaches a node with the same words as a better one is dropped.
    """
    steps = [(np.int64(final), -1, 0)]  # an arc, the step after it, and a hash of the words after it
    queue = [(-np.float64(arcs[final].score), 0)]
    seen, found = {0}, [0]
    while queue and nbest:
        cost, step = heapq.heappop(queue)
        while True:
            number, after, words_hash = steps[step]
            arc = arcs[number]
            if arc.recombined >= 0:
                steps.append((np.int64(arc.recombined), after, words_hash))
                heapq.heappush(queue, (cost + arc.score - arcs[arc.recombined].score, len(steps) - 1))
            for at in range(options[arc.option].last - 1, options[arc.option].first - 1, -1):
                words_hash = (words_hash + ids[at] + 1) * 0x1E3779B97F4A7C15
            key = (words_hash ^ words_hash >> 32) + arc.previous + 1
            if key in seen:
                break
            seen.add(key)
            if not arc.previous:
                while step >= 0:
                    found.append(int(steps[step][0]))
                    step = steps[step][1]
                nbest -= 1
                break
            steps.append((np.int64(arc.previous), step, words_hash))
            step = len(steps) - 1
    return np.array(found)[1:]


@njit(cache=True)
def _future_costs(spans: np.ndarray, options: np.ndarray) -> np.ndarray:
    """The future cost for each gap and mask: the estimated best score of the untranslated words."""
    future_costs = np.zeros((len(spans) + 1, 1 << DISTORTION_LIMIT), np.float32)
    for gap in range(len(spans) - 1, -1, -1):
        for mask in range(1 << DISTORTION_LIMIT):
            best = future_costs[gap + 1, mask >> 1] if mask & 1 else _MIN_SCORE
            for width in range(1, min(MAX_PHRASE_LENGTH, len(spans) - gap) + 1):
                first, last = spans[gap, width - 1, 0], spans[gap, width - 1, 1]
                if first < last and not mask & ((1 << width) - 1):
                    monotone = options[first].reordering[1] + options[first].reordering[2]
                    best = max(best, options[first].estimate + monotone + future_costs[gap + width, mask >> width])
            future_costs[gap, mask] = best
    return future_costs


@njit(cache=True, inline="always")
def _priority(candidate: np.record, option: np.record) -> float:
    return (
        candidate.score
        + candidate.future
        + option.estimate
        + option.reordering[candidate.left]
        + option.reordering[candidate.right]
    )


@njit(cache=True)
def _heapify(keys: np.ndarray, items: np.ndarray, count: int) -> None:
    for at in range(count // 2 - 1, -1, -1):
        _sift_down(keys, items, at, count)


@njit(cache=True)
def _sift_down(keys: np.ndarray, items: np.ndarray, at: int, count: int) -> None:
    """Restore a heap that has its highest key first."""
    key, item = keys[at], items[at]
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += child + 1 < count and keys[child + 1] > keys[child]
        if keys[child] <= key:
            break
        keys[at], items[at], at = keys[child], items[child], child
    keys[at], items[at] = key, item
