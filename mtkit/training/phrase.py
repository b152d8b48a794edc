"""Learn the tables once, then tune their weights on the dev set. A step is a round of tuning."""

import time

import numpy as np

from mtkit.errors import DataError
from mtkit.evaluation.metrics import corpus_score
from mtkit.lexicon.alignment import RaggedIds
from mtkit.models import artifacts
from mtkit.models.manifest import TrainResult
from mtkit.smt import mert
from mtkit.smt.decoder import decode
from mtkit.smt.extraction import extract
from mtkit.smt.model import (
    FEATURES,
    LANGUAGE,
    LARGE,
    ORDER,
    PhraseModel,
    language_model,
    load_arrays,
    save_arrays,
    save_weights,
    weights_of,
)
from mtkit.smt.symmetrization import WordAlignment
from mtkit.smt.table import LONGEST_PHRASE
from mtkit.smt.tokenizer import WordTokenizer
from mtkit.streams import stored
from mtkit.streams.files import atomic
from mtkit.training.job import Job, OnEvent, Progress

SAMPLE_FILE = "sampled.json"  # the number of pairs that were used, if there was no time for all
NBEST = 100
MOST_TUNED = 2000  # dev pairs
MOST_ROUNDS = 25  # when only --minutes is given
LEAVING = 2.0  # seconds
WORDS_A_SECOND = 100_000  # of source text, that the tables are learnt from; on the safe side
FEWEST_WORDS = 1_000_000  # that a short budget is allowed to cut a corpus down to


def describe(job: Job) -> str:
    return (
        f"# Phrases of up to {LONGEST_PHRASE} words and a {ORDER}-gram language model, from "
        f"{job.corpus.distinct:,} pairs with {len(job.tokenizer.vocabulary):,} distinct words\n"
        f"# Tuned on {min(len(job.dev), MOST_TUNED):,} dev pairs: {', '.join(FEATURES)}\n"
        "# Of the settings above, only max_length, metric and threads apply"
    )


def train(job: Job, on_event: OnEvent) -> TrainResult:
    sample_file = job.folder.work / SAMPLE_FILE
    if not job.folder.weights.exists():
        _learn(job)
    tuning = _Tuning(job)
    tuning.complete(on_event)
    best = int(np.argmax(tuning.scores)) if tuning.scores else 0
    save_weights(job.folder.weights, tuning.weights[best])
    return TrainResult(
        artifacts=artifacts.PHRASE_BASED,
        step=best,
        dev_score=tuning.scores[best] if tuning.scores else None,
        sampled_pairs=stored.load(int, sample_file) if sample_file.exists() else None,
    )


def _learn(job: Job) -> None:
    corpus, budget, size = job.corpus, job.budget, len(job.tokenizer.vocabulary)
    cells = RaggedIds(np.asarray(corpus.ids), np.asarray(corpus.bounds), size)
    cells.check()
    weights = np.ones(corpus.distinct)
    if corpus.parts is not None:
        distinct, shown = np.diff(corpus.parts)
        weights = np.repeat(shown / np.maximum(distinct, 1), distinct)
    rows = np.arange(corpus.distinct)
    if budget.seconds:  # half of the time is for the tables
        room = max(FEWEST_WORDS, (budget.seconds - budget.spent()) / 2 * WORDS_A_SECOND)
        if (share := room / cells.lengths[::2].sum()) < 1:
            rows = np.flatnonzero(np.random.default_rng(job.seed).random(len(rows)) < share)
            stored.save(len(rows), job.folder.work / SAMPLE_FILE)
    source, target = cells.take(2 * rows), cells.take(2 * rows + 1)
    with atomic(job.folder.weights) as draft:
        draft.mkdir()
        language = language_model(target)
        save_arrays(draft / LANGUAGE, {"entries": language.entries()})
        table = extract(source, target, WordAlignment.learn(source, target), weights[rows], len(source.ids) > LARGE)
        if not len(table.sources):
            raise DataError("no word of these pairs can be aligned with another; give more pairs")
        PhraseModel(table, language, weights_of()).save(draft)


class _Tuning:
    """`weights[k]` are those after k rounds, and `scores[k]` is their dev score, once they have been tried."""

    def __init__(self, job: Job) -> None:
        words = job.tokenizer
        assert isinstance(words, WordTokenizer)
        self.job, self.words, self._file = job, words, job.folder.work / "tuning.npz"
        self.model = PhraseModel.load(job.folder.weights, len(words.vocabulary))
        sources, self._texts = zip(*job.dev[:: (len(job.dev) - 1) // MOST_TUNED + 1], strict=True)
        self._extra: dict[str, int] = {}
        self._sources, self._references = (
            RaggedIds.of(words.to_ids((row[: job.settings.max_length] or ["."] for row in rows), self._extra), 0)
            for rows in (words.pieces(sources, 0), words.pieces(self._texts, 1))
        )
        self.weights, self.scores = [weights_of()], list[float]()
        self._pool: mert.Pool | None = None
        self._settled = False
        if self._file.exists():
            saved = load_arrays(self._file)
            self.weights, self.scores = list(saved["weights"]), saved["scores"].tolist()
            self._pool = mert.Pool(*(saved[name] for name in mert.Pool._fields))
            self._settled = bool(saved["settled"])

    def complete(self, on_event: OnEvent) -> None:
        budget = self.job.budget
        cost = len(self._sources.ids) / 2000  # seconds for a round, until one is measured
        while len(self.scores) <= (budget.steps or MOST_ROUNDS) and not self._settled:
            if budget.seconds and budget.spent() + 1.5 * cost + LEAVING > budget.seconds:
                break
            started = time.monotonic()
            self._round()
            on_event(Progress(len(self.scores) - 1, budget.spent(), dev_score=self.scores[-1]))
            assert self._pool
            state = {"weights": self.weights, "scores": self.scores, "settled": self._settled}
            save_arrays(self._file, state | self._pool._asdict())
            cost = time.monotonic() - started

    def _round(self) -> None:
        """Choose new weights from the lists so far, if there are any; then translate with them."""
        job = self.job
        if self._pool:
            random = np.random.default_rng([abs(job.seed), len(self.weights)])
            self.weights.append(mert.optimize(self._pool, self.weights[-1], random))
        model = self.model._replace(weights=self.weights[-1])
        found = decode(model, self._sources, nbest=NBEST, threads=job.settings.threads)
        counts = mert.bleu_counts(found.words, self._references.take(found.sentences))
        new = mert.Pool(found.sentences, found.features.astype(np.float32), counts)
        before, self._pool = self._pool, (self._pool or new).merged(new)
        self._settled = before is not None and len(before.sentences) == len(self._pool.sentences)
        outputs = self.words.decode(self.words.to_words(found.words.take(found.best).rows(), self._extra), 1)
        self.scores.append(corpus_score(job.settings.metric, outputs, self._texts, self.words.languages[1]))
