"""BLEU, chrF and TER: sacreBLEU's tokenisers, formulas and signatures around faster counting.

Each metric turns a line into a row of counts. A score is the formula applied to a sum of rows, so
subsets and resamples of a test set need no second look at its text.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.base import Score

from mtkit.errors import DataError, JobError, UsageError
from mtkit.evaluation import ngrams
from mtkit.evaluation.tokens import split
from mtkit.text.languages import known_code

Text = Sequence[str]

# sacreBLEU takes MeCab for Japanese and Korean. That is an optional install, and a default
# must give the same number everywhere, so both are split into characters, as the unspaced scripts do.
TOKENIZER_BY_LANGUAGE = {
    **dict.fromkeys(["zh", "cmn", "yue", "wuu", "lzh"], "zh"),
    **dict.fromkeys(["ja", "ko", "th", "lo", "km", "my", "bo", "dz"], "char"),
}
BATCH_CHARACTERS = 60_000  # counted at a time; bounds memory and keeps the arrays in cache


class Metric(ABC):
    """A metric with its settings."""

    key: str  # its name in JSON
    label: str  # its name in tables
    lower_is_better = False
    best: float = 100  # the score of a perfect translation
    decimals = 1  # that are shown by default

    @abstractmethod
    def statistics(self, systems: Sequence[Text], references: Sequence[Text]) -> np.ndarray:
        """The counts of each line: (systems, lines, counts). All texts must have the same length."""

    @abstractmethod
    def score(self, counts: Sequence[float] | np.ndarray) -> Score:
        """sacreBLEU's score object for a sum of rows."""

    @abstractmethod
    def signature(self, references: int, **tests: int) -> str:
        """Every setting that can change the number. `tests` may give bs, ar and seed."""

    def corpus_score(self, rows: np.ndarray) -> Score:
        return self.score(rows.sum(0).tolist())

    def sentence_scores(self, rows: np.ndarray) -> list[float]:
        return [self.score(row).score for row in rows.tolist()]

    def details(self, score: Any) -> dict[str, Any]:
        """The parts of a score that are worth reporting."""
        return {}

    def format(self, score: float, width: int | None = None) -> str:
        return f"{score:.{self.decimals if width is None else width}f}"


class _SacrebleuMetric(Metric):
    def __init__(self, library: Any, label: str) -> None:
        self.library = library
        self.label = label

    def statistics(self, systems: Sequence[Text], references: Sequence[Text]) -> np.ndarray:
        if not references:
            raise DataError(f"{self.label} needs a reference")
        parts = [self._count(batch, len(references)) for batch in _batches([*references, *systems])]
        return np.concatenate(parts, axis=1)

    def score(self, counts: Sequence[float] | np.ndarray) -> Score:
        return self.library._compute_score_from_stats(counts)

    def signature(self, references: int, **tests: int) -> str:
        self.library.num_refs = references
        signature = self.library.get_signature()
        signature.info.update(tests)
        return signature.format()

    @abstractmethod
    def _count(self, texts: list[Text], references: int) -> np.ndarray:
        """`statistics` for one batch, in which the references come first."""


class Bleu(_SacrebleuMetric):
    key = "bleu"

    def __init__(self, language: str | None = None, tokenize: str | None = None, lowercase: bool = False):
        self.tokenize = tokenize or TOKENIZER_BY_LANGUAGE.get(known_code(language or "") or "", "13a")
        if self.tokenize not in BLEU.TOKENIZERS:
            raise UsageError(f"unknown tokeniser {self.tokenize!r}; choose from {', '.join(BLEU.TOKENIZERS)}")
        try:
            library = BLEU(tokenize=self.tokenize, lowercase=lowercase)
        except RuntimeError:  # how sacreBLEU says that MeCab is missing
            raise JobError(
                f"the {self.tokenize} tokeniser is not installed; run: pip install 'sacrebleu[{self.tokenize[:2]}]'"
            ) from None
        super().__init__(library, "BLEU")

    def sentence_scores(self, rows: np.ndarray) -> list[float]:
        # Without effective order, a sentence of under four words would always score 0.
        return [
            BLEU.compute_bleu(row[2:6], row[6:], row[0], row[1], "exp", effective_order=True).score
            for row in rows.tolist()
        ]

    def details(self, score: Any) -> dict[str, Any]:
        return {
            "precisions": score.precisions,
            "brevity_penalty": score.bp,
            "hypothesis_length": score.sys_len,
            "reference_length": score.ref_len,
        }

    def has_4grams(self, lines: Text) -> bool:
        return any(len(self._split(line)) >= 4 for line in lines)

    def _split(self, line: str) -> list[str]:
        return split((line.lower() if self.library.lowercase else line).rstrip(), self.library.tokenizer)

    def _count(self, texts: list[Text], references: int) -> np.ndarray:
        tokens = ngrams.words(list(map(self._split, text)) for text in texts)
        orders = self.library.max_ngram_order
        lengths, choices = tokens.lengths[references:], np.sort(tokens.lengths[:references], axis=0)
        closest = abs(lengths[:, None] - choices).argmin(1)  # a tie goes to the shorter reference
        return np.dstack(
            [
                lengths,
                np.take_along_axis(choices, closest, 0),
                ngrams.matches(tokens, references, orders, pooled=True)[:, 0],
                ngrams.totals(lengths, orders),
            ]
        )


class Chrf(_SacrebleuMetric):
    """chrF; with `word_order=2`, chrF++."""

    key = "chrf"

    def __init__(self, beta: float = 2, word_order: int = 0, lowercase: bool = False):
        if not 0 <= beta <= 1000:
            raise UsageError(f"chrF's beta must be from 0 to 1000, not {beta}; 2 is usual")
        library = CHRF(beta=beta, word_order=word_order, lowercase=lowercase)  # type: ignore[arg-type]
        super().__init__(library, f"chrF{beta:g}{'+' * word_order}")

    def _count(self, texts: list[Text], references: int) -> np.ndarray:
        chrf = self.library
        texts = [list(map(chrf._preprocess_segment, text)) for text in texts]
        letters = ngrams.characters(["".join(line.split()) for line in text] for text in texts)
        rows = self._overlap(letters, references, chrf.char_order)  # (systems, references, lines, counts)
        if chrf.word_order:
            words = ngrams.words(list(map(chrf._remove_punctuation, text)) for text in texts)
            rows = np.concatenate([rows, self._overlap(words, references, chrf.word_order)], axis=-1)
        if references == 1:
            return rows[:, 0]
        # Each line takes the reference that scores it best.
        scores = list(map(chrf._compute_f_score, rows.reshape(-1, rows.shape[-1]).tolist()))
        best = np.reshape(scores, (*rows.shape[:-1], 1)).argmax(1, keepdims=True)
        return np.take_along_axis(rows, best, 1)[:, 0]

    @staticmethod
    def _overlap(tokens: ngrams.Tokens, references: int, orders: int) -> np.ndarray:
        """For each order: n-grams in the hypothesis, in the reference, and in both."""
        totals = ngrams.totals(tokens.lengths, orders)
        shared = ngrams.matches(tokens, references, orders, pooled=False)
        in_reference = np.broadcast_to(totals[:references], shared.shape)
        in_hypothesis = np.where(
            in_reference > 0, totals[references:, None], 0
        )  # an order that the reference lacks is left out
        return np.stack([in_hypothesis, in_reference, shared], axis=-1).reshape(*shared.shape[:-1], -1)


class Ter(_SacrebleuMetric):
    """TER, which ignores case by default, as Tercom does. `asian` makes each Chinese character a word."""

    key = "ter"
    lower_is_better = True
    best = 0

    def __init__(self, case_sensitive: bool = False, normalized: bool = False, asian: bool = False):
        # Tercom splits Chinese characters only as a part of normalising.
        library = TER(case_sensitive=case_sensitive, normalized=normalized or asian, asian_support=asian)
        super().__init__(library, "TER")

    def details(self, score: Any) -> dict[str, Any]:
        return {"edits": score.num_edits, "reference_length": score.ref_length}

    def _count(self, texts: list[Text], references: int) -> np.ndarray:
        from mtkit.evaluation.edits import count_edits  # Numba is slow to load

        prepare = self.library._preprocess_segment
        # sacreBLEU prepares references twice, and normalising twice can split more.
        texts = [list(map(prepare, text)) for text in texts[:references]] + texts[references:]
        tokens = ngrams.words([prepare(line).split() for line in text] for text in texts)
        edits = count_edits(tokens, references).min(1)
        return np.dstack([edits, np.broadcast_to(tokens.lengths[:references].mean(0), edits.shape)])


def corpus_score(metric: Literal["bleu", "chrf"], hypotheses: Text, references: Text, language: str | None) -> float:
    """One score, from 0 to 100, of raw text against one reference for each line."""
    if len(hypotheses) != len(references) or not references:
        raise DataError(f"cannot score {len(hypotheses)} translations against {len(references)} references")
    scorer = {"bleu": Bleu(language), "chrf": Chrf()}[metric]
    return scorer.corpus_score(scorer.statistics([hypotheses], [references])[0]).score


def _batches(texts: list[Text]) -> Iterator[list[Text]]:
    """The same few lines of every text."""
    sizes = np.sum([list(map(len, text)) for text in texts], axis=0) + 1
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // BATCH_CHARACTERS)) + 1
    for start, end in pairwise([0, *cuts.tolist(), len(sizes)]):
        yield [text[start:end] for text in texts]
