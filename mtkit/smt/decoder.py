"""The phrase-based decoder: from sentences of ids to n-best lists, with the features of each translation."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mtkit.lexicon.alignment import RaggedIds
from mtkit.smt.model import PhraseModel
from mtkit.smt.stacks import ARC, OPTION, best_paths, lattice
from mtkit.smt.table import MAX_PHRASE_LENGTH, REORDERING, SCORES, reordering_scores, span_keys, top_k_by_group
from mtkit.streams.parallel import cores

MAX_OPTIONS = 20  # for a source phrase
# For each unit of the beam: the hypotheses kept in a stack, and the cube pruning pop limit.
STACK_SIZE, POP_LIMIT = 12, 120
BATCH_WORDS = 20_000
_COPY_SCORES = np.concatenate(
    [[-5, -5, -5, -5, 1], *reordering_scores(np.array([0.9]), np.array([0.1]))]
)  # of a copied word
_REORDERING_COLUMNS = slice(len(SCORES), len(SCORES) + len(REORDERING))


class NBestLists(NamedTuple):
    """N-best lists, in the order of their sentences, each with its best translation first."""

    sentences: np.ndarray
    words: RaggedIds
    features: np.ndarray

    @property
    def best(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.sentences, prepend=-1))

    @classmethod
    def joined(cls, parts: list["NBestLists"]) -> "NBestLists":
        sentences, words, features = zip(*parts, strict=True)
        return cls(np.concatenate(sentences), RaggedIds.joined(words), np.concatenate(features))


class _Options(NamedTuple):
    spans: np.ndarray  # (source words, MAX_PHRASE_LENGTH, 2)
    records: np.ndarray  # OPTION
    targets: RaggedIds
    features: np.ndarray  # those that do not depend on the context, with all the reordering scores


def decode(
    model: PhraseModel, text: RaggedIds, beam: int = 4, nbest: int = 1, threads: int | None = None
) -> NBestLists:
    """No sentence may be empty. A word with no translation of its own is copied, as are ids beyond the vocabulary."""
    if not text.lengths.all():
        raise ValueError("an empty sentence cannot be decoded")
    threads = threads or cores()
    batches = min(len(text.lengths), threads * (len(text.ids) // (BATCH_WORDS * threads) + 1))
    cuts = np.linspace(0, len(text.lengths), batches + 1).astype(int)

    def work(rows: tuple[int, int]) -> NBestLists:
        found = _decode(model, text.take(np.arange(*rows)), beam, nbest)
        return found._replace(sentences=found.sentences + rows[0])

    pool = ThreadPoolExecutor(threads)
    try:
        return NBestLists.joined(list(pool.map(work, pairwise(cuts))))
    finally:
        pool.shutdown(cancel_futures=True)


def _decode(model: PhraseModel, text: RaggedIds, beam: int, nbest: int) -> NBestLists:
    spans, options, targets, option_features = _options(model, text)
    lm_ids = _lm_ids(model, targets).ids
    lm = model.lm
    search: tuple[Any, ...] = (lm.words, lm.table, *model.weights[-2:], STACK_SIZE * beam, POP_LIMIT * beam)
    paths = []
    for start, end in pairwise(text.bounds.tolist()):
        arcs, final = lattice(spans[start:end], options, lm_ids, *search)
        paths.append(arcs.take(best_paths(arcs, final, options, targets.ids, nbest)))
    steps = np.frombuffer(b"".join(path.tobytes() for path in paths), ARC)  # NumPy joins records slowly
    firsts = np.flatnonzero(steps["previous"] == 0)
    features = np.column_stack([option_features[steps["option"]], steps["lm"], steps["jump"]])
    orientations = np.arange(len(REORDERING))
    features[:, _REORDERING_COLUMNS] *= (orientations == steps["left"][:, None]) | (
        orientations == steps["right"][:, None]
    )
    words = targets.take(steps["option"])
    sentences = np.repeat(np.arange(len(paths)), list(map(len, paths)))[firsts]
    words = words._replace(bounds=words.bounds[np.append(firsts, len(steps))])
    return NBestLists(sentences, words, np.add.reduceat(features, firsts))


def _options(model: PhraseModel, text: RaggedIds) -> _Options:
    """The best translations of each distinct phrase of the text."""
    table, weights = model.table, model.weights
    words_left = np.repeat(text.bounds[1:], text.lengths) - np.arange(len(text.ids))
    starts, extra = np.nonzero(np.arange(MAX_PHRASE_LENGTH) < words_left[:, None])
    keys, examples, inverse = np.unique(span_keys(text.ids, starts, extra + 1), return_index=True, return_inverse=True)
    first = table.sources.searchsorted(keys)
    counts = table.sources.searchsorted(keys, "right") - first
    rows = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
    copied = np.flatnonzero((counts == 0) & (extra[examples] == 0))
    phrases = np.concatenate([np.repeat(np.arange(len(keys)), counts), copied])
    targets = RaggedIds.joined(
        [table.targets.take(rows), text.spans(starts[examples[copied]], np.ones(len(copied), int))]
    )
    scores = np.concatenate([table.scores[rows], np.tile(_COPY_SCORES, (len(copied), 1))])
    features = np.column_stack([scores, targets.lengths, np.ones(len(phrases))])
    weighted = features * weights[:-2]
    options = np.zeros(len(phrases), OPTION)
    options["reordering"], weighted[:, _REORDERING_COLUMNS] = weighted[:, _REORDERING_COLUMNS], 0
    options["score"] = weighted.sum(axis=1)
    log_probs = np.log(model.lm.phrase_probs(_lm_ids(model, targets)).clip(1e-30))
    lm_scores = np.bincount(np.repeat(np.arange(len(phrases)), targets.lengths), log_probs, len(phrases))
    options["estimate"] = options["score"] + weights[-2] * lm_scores
    kept = top_k_by_group(phrases, options["estimate"], MAX_OPTIONS)
    options, targets = options[kept], targets.take(kept)
    options["first"], options["last"] = targets.bounds[:-1], targets.bounds[1:]
    bounds = phrases[kept].searchsorted(np.arange(len(keys) + 1))
    spans = np.zeros((len(text.ids), MAX_PHRASE_LENGTH, 2), np.int32)
    spans[starts, extra] = bounds[inverse[:, None] + [0, 1]]
    return _Options(spans, options, targets, features[kept])


def _lm_ids(model: PhraseModel, text: RaggedIds) -> RaggedIds:
    """The text with id 0 for each word that the language model does not know."""
    return text._replace(ids=np.where(text.ids < model.lm.end, text.ids, 0).astype(np.int32))
