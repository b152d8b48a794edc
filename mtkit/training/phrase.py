"""Train a phrase-based model: extract the tables once, then tune the weights by MERT. A step is a MERT round."""

import time

import numpy as np

from mtkit.errors import DataError
from mtkit.evaluation.metrics import corpus_score
from mtkit.lexicon.alignment import RaggedIds
from mtkit.models import artifacts
from mtkit.models.manifest import TrainResult
from mtkit.smt import mert
from mtkit.smt.aligner import align
from mtkit.smt.decoder import decode
from mtkit.smt.extraction import extract
from mtkit.smt.model import (
    LM_FILE,
    LM_ORDER,
    PRUNING_THRESHOLD,
    WEIGHT_KEYS,
    PhraseModel,
    initial_weights,
    language_model,
    load_arrays,
    save_arrays,
    save_weights,
)
from mtkit.smt.table import MAX_PHRASE_LENGTH
from mtkit.smt.tokenizer import WordTokenizer
from mtkit.streams import stored
from mtkit.streams.files import atomic
from mtkit.training.job import Job, OnEvent, Progress
from mtkit.training.schedule import EXIT_SECONDS

SAMPLE_FILE = "sampled.json"  # the number of pairs that were used, if there was no time for all
NBEST = 100
MAX_TUNING_PAIRS = 2000  # dev pairs
MAX_ROUNDS = 25  # when only --minutes is given
WORDS_PER_SECOND = 100_000  # a cautious estimate of the speed of phrase extraction, in source words
MIN_SAMPLE_WORDS = 1_000_000  # a short budget never reduces the corpus below this


def describe(job: Job) -> str:
    return (
        f"# Phrases of up to {MAX_PHRASE_LENGTH} words and a {LM_ORDER}-gram language model, from "
        f"{job.corpus.distinct:,} pairs with {len(job.tokenizer.vocabulary):,} distinct words\n"
        f"# Tuned on {min(len(job.dev), MAX_TUNING_PAIRS):,} dev pairs: {', '.join(WEIGHT_KEYS)}\n"
        "# Of the settings above, only max_length, lowercase, match_quotes, restore_capitals, metric and threads apply"
    )


def train(job: Job, on_event: OnEvent) -> TrainResult:
    sample_file = job.folder.work / SAMPLE_FILE
    if not job.folder.weights.exists():
        _train_tables(job)
    tuner = _Tuner(job)
    tuner.run(on_event)
    best = int(np.argmax(tuner.scores)) if tuner.scores else 0
    save_weights(job.folder.weights, tuner.weights[best])
    return TrainResult(
        artifacts=artifacts.PHRASE_BASED,
        step=best,
        dev_score=tuner.scores[best] if tuner.scores else None,
        sampled_pairs=stored.load(int, sample_file) if sample_file.exists() else None,
    )


def _train_tables(job: Job) -> None:
    corpus, budget = job.corpus, job.budget
    size = len(job.tokenizer.vocabulary)
    cells = RaggedIds(np.asarray(corpus.ids), np.asarray(corpus.bounds), size)
    cells.check()
    weights = np.ones(corpus.distinct)
    if corpus.parts is not None:
        distinct, sampled = np.diff(corpus.parts)
        weights = np.repeat(sampled / np.maximum(distinct, 1), distinct)
    rows = np.arange(corpus.distinct)
    if budget.seconds:  # half of the time is for the tables
        max_words = max(MIN_SAMPLE_WORDS, (budget.seconds - budget.spent()) / 2 * WORDS_PER_SECOND)
        if (share := max_words / cells.lengths[::2].sum()) < 1:
            rows = np.flatnonzero(np.random.default_rng(job.seed).random(len(rows)) < share)
            stored.save(len(rows), job.folder.work / SAMPLE_FILE)
    source, target = cells.take(2 * rows), cells.take(2 * rows + 1)
    with atomic(job.folder.weights) as draft:
        draft.mkdir()
        lm = language_model(target)
        save_arrays(draft / LM_FILE, {"entries": lm.entries()})
        links = align(source, target, job.tokenizer.vocabulary, budget.seconds and budget.seconds / 4)
        table = extract(source, target, links, weights[rows], len(source.ids) > PRUNING_THRESHOLD)
        if not len(table.sources):
            raise DataError("no word of these pairs can be aligned with another; train on more pairs")
        PhraseModel(table, lm, initial_weights()).save(draft)


class _Tuner:
    """`weights[k]` are the feature weights after k rounds, and `scores[k]` is their dev score once it is known."""

    def __init__(self, job: Job) -> None:
        tokenizer = job.tokenizer
        assert isinstance(tokenizer, WordTokenizer)
        self.job = job
        self.tokenizer = tokenizer
        self._file = job.folder.work / "tuning.npz"
        self.model = PhraseModel.load(job.folder.weights, len(tokenizer.vocabulary))
        sources, self._texts = zip(*job.dev[:: (len(job.dev) - 1) // MAX_TUNING_PAIRS + 1], strict=True)
        self._unknown_words: dict[str, int] = {}
        self._sources, self._references = (
            RaggedIds.of(
                tokenizer.to_ids((row[: job.settings.max_length] or ["."] for row in rows), self._unknown_words), 0
            )
            for rows in (tokenizer.pieces(sources, 0), tokenizer.pieces(self._texts, 1))
        )
        self.weights = [initial_weights()]
        self.scores: list[float] = []
        self._pool: mert.NBestPool | None = None
        self._converged = False
        if self._file.exists():
            saved = load_arrays(self._file)
            self.weights, self.scores = list(saved["weights"]), saved["scores"].tolist()
            self._pool = mert.NBestPool(*(saved[name] for name in mert.NBestPool._fields))
            self._converged = bool(saved["settled"])

    def run(self, on_event: OnEvent) -> None:
        budget = self.job.budget
        cost = len(self._sources.ids) / 2000  # seconds for a round, until one is measured
        while len(self.scores) <= (budget.steps or MAX_ROUNDS) and not self._converged:
            if budget.seconds and budget.spent() + 1.5 * cost + EXIT_SECONDS > budget.seconds:
                break
            started = time.monotonic()
            self._round()
            on_event(Progress(len(self.scores) - 1, budget.spent(), dev_score=self.scores[-1]))
            assert self._pool
            state = {"weights": self.weights, "scores": self.scores, "settled": self._converged}
            save_arrays(self._file, state | self._pool._asdict())
            cost = time.monotonic() - started

    def _round(self) -> None:
        """Optimise the weights on the n-best lists so far, if there are any; then decode with them."""
        job = self.job
        if self._pool:
            random = np.random.default_rng([abs(job.seed), len(self.weights)])
            self.weights.append(mert.optimize(self._pool, self.weights[-1], random))
        model = self.model._replace(weights=self.weights[-1])
        found = decode(model, self._sources, nbest=NBEST, threads=job.settings.threads)
        counts = mert.bleu_counts(found.words, self._references.take(found.sentences))
        new = mert.NBestPool(found.sentences, found.features.astype(np.float32), counts)
        before, self._pool = self._pool, (self._pool or new).merged(new)
        self._converged = before is not None and len(before.sentences) == len(self._pool.sentences)
        outputs = self.tokenizer.decode(
            self.tokenizer.to_words(found.words.take(found.best).rows(), self._unknown_words), 1
        )
        self.scores.append(corpus_score(job.settings.metric, outputs, self._texts, self.tokenizer.languages[1]))
