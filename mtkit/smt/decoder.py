"""Sentences of ids to their best translations, with the features of each."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mtkit.lexicon.alignment import RaggedIds
from mtkit.smt.model import PhraseModel
from mtkit.smt.stacks import ARC, OPTION, best_paths, lattice
from mtkit.smt.table import LONGEST_PHRASE, REORDERING, SCORES, best_of, span_keys, turn_scores
from mtkit.streams.parallel import cores

MOST_OPTIONS = 20  # for a source phrase
STACK, TRIES = 12, 120  # for each unit of the beam: hypotheses kept in a stack, and extensions tried for it
BATCH_WORDS = 20_000
_COPY = np.concatenate([[-5, -5, -5, -5, 1], *turn_scores(np.array([0.9]), np.array([0.1]))])
_TURNS = slice(len(SCORES), len(SCORES) + len(REORDERING))


class Found(NamedTuple):
    """Translations in order of their sentences, each sentence's best first."""

    sentences: np.ndarray
    words: RaggedIds
    features: np.ndarray

    @property
    def best(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.sentences, prepend=-1))

    @classmethod
    def joined(cls, parts: list["Found"]) -> "Found":
        sentences, words, features = zip(*parts, strict=True)
        return cls(np.concatenate(sentences), RaggedIds.joined(words), np.concatenate(features))


class _Options(NamedTuple):
    spans: np.ndarray  # (source words, LONGEST_PHRASE, 2)
    records: np.ndarray  # OPTION
    targets: RaggedIds
    features: np.ndarray  # those that hold wherever it is used, with all the turns


def decode(model: PhraseModel, text: RaggedIds, beam: int = 4, nbest: int = 1, threads: int | None = None) -> Found:
    """No sentence may be empty. A word with no translation of its own is copied, as are ids beyond the vocabulary."""
    if not text.lengths.all():
        raise ValueError("an empty sentence cannot be decoded")
    threads = threads or cores()
    batches = min(len(text.lengths), threads * (len(text.ids) // (BATCH_WORDS * threads) + 1))
    cuts = np.linspace(0, len(text.lengths), batches + 1).astype(int)

    def work(rows: tuple[int, int]) -> Found:
        found = _decode(model, text.take(np.arange(*rows)), beam, nbest)
        return found._replace(sentences=found.sentences + rows[0])

    pool = ThreadPoolExecutor(threads)
    try:
        return Found.joined(list(pool.map(work, pairwise(cuts))))
    finally:
        pool.shutdown(cancel_futures=True)


def _decode(model: PhraseModel, text: RaggedIds, beam: int, nbest: int) -> Found:
    spans, options, targets, own = _options(model, text)
    known, language = _known(model, targets).ids, model.language
    search: tuple[Any, ...] = (language.words, language.table, *model.weights[-2:], STACK * beam, TRIES * beam)
    paths = []
    for start, end in pairwise(text.bounds.tolist()):
        arcs, final = lattice(spans[start:end], options, known, *search)
        paths.append(arcs.take(best_paths(arcs, final, options, targets.ids, nbest)))
    steps = np.frombuffer(b"".join(path.tobytes() for path in paths), ARC)  # NumPy joins records slowly
    firsts = np.flatnonzero(steps["previous"] == 0)
    features = np.column_stack([own[steps["option"]], steps["fluency"], steps["jump"]])
    turns = np.arange(len(REORDERING))
    features[:, _TURNS] *= (turns == steps["left"][:, None]) | (turns == steps["right"][:, None])
    words = targets.take(steps["option"])
    sentences = np.repeat(np.arange(len(paths)), list(map(len, paths)))[firsts]
    words = words._replace(bounds=words.bounds[np.append(firsts, len(steps))])
    return Found(sentences, words, np.add.reduceat(features, firsts))


def _options(model: PhraseModel, text: RaggedIds) -> _Options:
    """The best translations of each distinct phrase of the text."""
    table, weights = model.table, model.weights
    room = np.repeat(text.bounds[1:], text.lengths) - np.arange(len(text.ids))
    starts, extra = np.nonzero(np.arange(LONGEST_PHRASE) < room[:, None])
    keys, one, which = np.unique(span_keys(text.ids, starts, extra + 1), return_index=True, return_inverse=True)
    first = table.sources.searchsorted(keys)
    counts = table.sources.searchsorted(keys, "right") - first
    rows = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
    copied = np.flatnonzero((counts == 0) & (extra[one] == 0))
    phrases = np.concatenate([np.repeat(np.arange(len(keys)), counts), copied])
    targets = RaggedIds.joined([table.targets.take(rows), text.spans(starts[one[copied]], np.ones(len(copied), int))])
    scores = np.concatenate([table.scores[rows], np.tile(_COPY, (len(copied), 1))])
    features = np.column_stack([scores, targets.lengths, np.ones(len(phrases))])
    weighted = features * weights[:-2]
    options = np.zeros(len(phrases), OPTION)
    options["turns"], weighted[:, _TURNS] = weighted[:, _TURNS], 0
    options["score"] = weighted.sum(axis=1)
    logs = np.log(model.language.chances_alone(_known(model, targets)).clip(1e-30))
    fluency = np.bincount(np.repeat(np.arange(len(phrases)), targets.lengths), logs, len(phrases))
    options["estimate"] = options["score"] + weights[-2] * fluency
    kept = best_of(phrases, options["estimate"], MOST_OPTIONS)
    options, targets = options[kept], targets.take(kept)
    options["first"], options["last"] = targets.bounds[:-1], targets.bounds[1:]
    bounds = phrases[kept].searchsorted(np.arange(len(keys) + 1))
    spans = np.zeros((len(text.ids), LONGEST_PHRASE, 2), np.int32)
    spans[starts, extra] = bounds[which[:, None] + [0, 1]]
    return _Options(spans, options, targets, features[kept])


def _known(model: PhraseModel, text: RaggedIds) -> RaggedIds:
    """The text as the language model reads it."""
    return text._replace(ids=np.where(text.ids < model.language.end, text.ids, 0).astype(np.int32))
