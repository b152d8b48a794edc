"""System combination of a phrase-based and a neural model, by reranking the translations of both.

A linear model scores each candidate. Besides the two models' own scores, its features are the n-grams that the
candidate shares with each model's n-best list, as in minimum Bayes risk decoding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from mtkit.inference.decoder import Decoder, Hypothesis, Part
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import OnProgress, Output, ScoringRuntime
from mtkit.inference.runtimes.phrase import PhraseRuntime
from mtkit.lexicon.alignment import RaggedIds
from mtkit.models.tokenizer import TARGET
from mtkit.models.tokens import Prompt
from mtkit.smt.table import mix_hash, span_keys
from mtkit.text.copied_case import with_source_case

# With the weights from which tuning starts.
FEATURES = {
    "phrase_score": 4.0,  # below that of the best phrase-based translation; 0 for a neural one
    "neural_score": 0.12,
    "words": 0.1,
    "subwords": 0.1,
    "phrase_unigrams": 0.1,
    "phrase_ngrams": 0.1,
    "neural_unigrams": 0.1,
    "neural_ngrams": 0.1,
    "is_neural": -0.1,
    "neural_source_length": -0.03,  # with the one before, it stands in for a neural translation's phrase score
    # The best phrase-based translation is mostly text of the corpus. Few dev pairs are, so tuning hardly changes this.
    "is_memorized": 3.0,
}
PHRASE_CANDIDATES = 6  # for each unit of the beam
PATIENCE = 3  # a small neural model leaves out words, and the hypotheses that end later are more complete
ORDERS = 4
MIN_SEEN_NGRAMS, MIN_SEEN_SHARE = 2, 0.5  # of a memorised translation, in the language model


class Candidates(NamedTuple):
    """Translations in the order of their sentences. Each sentence has the phrase-based ones first, the best first."""

    sentences: np.ndarray
    texts: list[str]
    outputs: list[Output]  # with the neural model's log-probabilities
    is_neural: np.ndarray
    words: RaggedIds
    features: np.ndarray

    def rows(self) -> list[range]:
        return [range(*bounds) for bounds in pairwise(np.flatnonzero(np.diff(self.sentences, prepend=-1, append=-1)))]


@dataclass(frozen=True, kw_only=True)
class CombinedDecoder(Decoder):
    """Its runtime and tokenizer are the neural model's, which alone does what a phrase-based model cannot."""

    phrase: Decoder
    weights: dict[str, float] = field(default_factory=dict)  # with none, the phrase-based model translates alone

    def decode(
        self,
        texts: Sequence[str],
        options: SearchOptions,
        on_progress: OnProgress | None = None,
        *,
        in_parts: bool = False,
    ) -> list[list[Hypothesis]]:
        if self.weights or _needs_neural_search(options):
            return super().decode(texts, options, on_progress, in_parts=in_parts)
        return replace(self.phrase, lowercase=self.lowercase).decode(texts, options, on_progress, in_parts=in_parts)

    def length_penalty(self, options: SearchOptions) -> float:
        return options.length_penalty if _needs_neural_search(options) else 0

    def gives_probabilities(self, options: SearchOptions) -> bool:
        return _needs_neural_search(options)

    def candidates(self, texts: Sequence[str], options: SearchOptions, extra_words: dict[str, int]) -> Candidates:
        """For texts that are not empty, and fit the model. `extra_words` gains the ids of the words."""
        return self._candidates(self._encode(texts), options, None, extra_words)

    def word_ids(self, texts: Sequence[str], ids: dict[str, int]) -> RaggedIds:
        """Case is ignored, since the two models treat it differently."""
        rows = self.phrase.tokenizer.pieces(texts, TARGET)
        return RaggedIds.of([[ids.setdefault(word.lower(), len(ids)) for word in row] for row in rows], 0)

    def _generate(self, parts: list[Part], options: SearchOptions, on_progress: OnProgress | None) -> None:
        if _needs_neural_search(options):
            return super()._generate(parts, options, on_progress)
        distinct = list({part.text: part for part in parts}.values())
        found = self._candidates(distinct, options, on_progress, {})
        scores = found.features @ [self.weights.get(name, 0.0) for name in FEATURES]
        ranked = {}
        for part, rows in zip(distinct, found.rows(), strict=True):
            best: dict[str, int] = {}
            for row in sorted(rows, key=lambda row: -scores[row]):
                best.setdefault(found.texts[row], row)
            ranked[part.text] = list(best.values())[: options.nbest]
        for part in parts:
            part.translations = [found.texts[row] for row in ranked[part.text]]
            part.outputs = [
                found.outputs[row]._replace(log_probability=scores[row].item()) for row in ranked[part.text]
            ]

    def _candidates(
        self, parts: list[Part], options: SearchOptions, on_progress: OnProgress | None, word_ids: dict[str, int]
    ) -> Candidates:
        super()._generate(parts, replace(options, nbest=options.width, patience=PATIENCE), on_progress)
        count = max(options.nbest, PHRASE_CANDIDATES * options.beam)
        phrase_lists = self.phrase.decode([part.text for part in parts], replace(options, nbest=count))
        scored = iter(self._neural_scores(parts, phrase_lists))
        rows: list[tuple[int, str, Output, float, bool]] = []
        for number, (part, hypotheses) in enumerate(zip(parts, phrase_lists, strict=True)):
            for one in hypotheses:
                # As for a neural translation, the capitals come back only after it is scored.
                text = with_source_case(part.text, one.text) if self.lowercase else one.text
                rows.append((number, text, next(scored), one.log_probability - hypotheses[0].log_probability, False))
            for text, output in zip(part.translations, part.outputs, strict=True):
                if output.finished:
                    rows.append((number, text, output, 0.0, True))
        numbers, texts, outputs, phrase_scores, neural = zip(*rows, strict=True)
        sentences, is_neural, words = np.array(numbers), np.array(neural), self.word_ids(texts, word_ids)
        columns = {
            "phrase_score": phrase_scores,
            "neural_score": [output.log_probability for output in outputs],
            "words": words.lengths,
            "subwords": [output.length for output in outputs],
            "is_neural": is_neural,
            "neural_source_length": np.where(is_neural, [len(parts[number].pieces) for number in numbers], 0),
        }
        firsts = np.flatnonzero(np.diff(sentences, prepend=-1))
        columns["is_memorized"] = np.isin(np.arange(len(rows)), firsts[self._are_memorized(phrase_lists)])
        for name, members in (("phrase", ~is_neural), ("neural", is_neural)):
            matches = [_expected_matches(words, sentences, members, order) for order in range(1, ORDERS + 1)]
            columns |= {f"{name}_unigrams": matches[0], f"{name}_ngrams": np.sum(matches[1:], axis=0)}
        features = np.array([columns[name] for name in FEATURES], float).T
        return Candidates(sentences, list(texts), list(outputs), is_neural, words, features)

    def _are_memorized(self, phrase_lists: list[list[Hypothesis]]) -> np.ndarray:
        lm = cast(PhraseRuntime, self.phrase.runtime).lm
        words = RaggedIds.of(self.phrase.tokenizer.ids([found[0].text for found in phrase_lists], TARGET), lm.end)
        ngrams = words.lengths - lm.order + 1
        return lm.seen_counts(words) >= np.maximum(MIN_SEEN_NGRAMS, MIN_SEEN_SHARE * ngrams)

    def _neural_scores(self, parts: list[Part], phrase_lists: list[list[Hypothesis]]) -> list[Output]:
        prompts = [Prompt(tuple(part.pieces)) for part, found in zip(parts, phrase_lists, strict=True) for _ in found]
        targets = self.tokenizer.pieces([one.text for found in phrase_lists for one in found], TARGET)
        scores = cast(ScoringRuntime, self.runtime).score(prompts, targets)
        return [Output(pieces, sum(row), len(row)) for pieces, row in zip(targets, scores, strict=True)]


def _needs_neural_search(options: SearchOptions) -> bool:
    return options.sample or options.length_penalty != SearchOptions.length_penalty


def _expected_matches(words: RaggedIds, sentences: np.ndarray, members: np.ndarray, order: int) -> np.ndarray:
    """For each candidate, the mean number of its distinct n-grams that a member of its sentence's list has too."""
    rows = np.repeat(np.arange(len(sentences)), words.lengths)
    starts = np.flatnonzero(np.arange(len(rows)) + order <= words.bounds[rows + 1])
    rows = rows[starts]
    keys = mix_hash(span_keys(words.ids, starts, np.full(len(starts), order)) + sentences[rows].astype(np.uint64))
    ngrams = np.unique(keys, return_inverse=True)[1]
    ngrams, rows = np.divmod(np.unique(ngrams * len(sentences) + rows), len(sentences))
    list_sizes = np.maximum(1, np.bincount(sentences, members))
    shares = np.bincount(ngrams, members[rows])[ngrams] / list_sizes[sentences[rows]]
    return np.bincount(rows, shares, len(sentences))
