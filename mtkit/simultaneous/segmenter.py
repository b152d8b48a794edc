"""Online sentence segmentation of a running text, with or without punctuation."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

import regex

from mtkit.evaluation.latency import Unit, units
from mtkit.streams import stored
from mtkit.streams.files import write_text
from mtkit.text.sentences import SentenceSplitter

FORMAT = 1
FILE = "boundaries.json"  # in a model's preprocessing folder
SAMPLE_WORDS = 500_000  # words to learn from
MAX_SEGMENT_WORDS = 50  # words in a segment
MAX_UNPUNCTUATED_WORDS = 20  # the same, if there is neither punctuation nor a boundary model
SMOOTHING = 3  # the pseudo-count of the prior

_PUNCTUATION = regex.compile(r"\p{P}")
_STOP = regex.compile(r"\s?\p{Sentence_Terminal}$")


@dataclass(frozen=True)
class Boundaries:
    """A naive Bayes model of sentence boundaries, from sample sentences. The tables hold log-odds."""

    base: float  # of a boundary between any two words
    after: dict[str, float]  # by the last word, or the last two
    before: dict[str, float]  # by the next word
    lengths: list[float]  # by the number of words so far
    capitals: bool  # do the sentences start with a capital?
    stop: str  # their usual last mark, if any
    format: int = FORMAT

    def __post_init__(self) -> None:
        if not self.lengths or len(self.stop.strip()) > 1:
            raise ValueError("it has no lengths, or its stop is not one mark")

    @classmethod
    def learn(cls, lines: Iterable[str], unit: Unit = "word") -> "Boundaries":
        seen, last, first = Counter[str](), Counter[str](), Counter[str]()
        lengths, stops, capitals, total = Counter[int](), Counter[str](), 0, 0
        for line in map(str.strip, lines):
            if words := units(_normalized(line), unit):
                pairs = list(map(" ".join, pairwise(words)))
                seen.update(words + pairs)
                last.update(words[-1:] + pairs[-1:])
                first[words[0]] += 1
                lengths[len(words)] += 1
                stops.update(_STOP.findall(line[-2:]))
                capitals += line[0].isupper()
                if (total := total + len(words)) >= SAMPLE_WORDS:
                    break
        count = lengths.total()
        prior = (count + 1) / (total + 2)

        def smoothed(hits: int, trials: int, backoff: float = prior) -> float:
            return (hits + SMOOTHING * backoff) / (trials + SMOOTHING)

        def odds(probability: float) -> float:
            return round(math.log(probability / (1 - probability) * (1 - prior) / prior), 2)

        after = {word: smoothed(last[word], times) for word, times in seen.items() if " " not in word}
        before = {word: smoothed(first[word], seen[word]) for word in after}
        for pair in (key for key, times in seen.items() if " " in key and times > 2):
            after[pair] = smoothed(last[pair], seen[pair], after[pair.partition(" ")[2]])
        reaching = [
            sum(n for size, n in lengths.items() if size >= length) for length in range(1, MAX_SEGMENT_WORDS + 1)
        ]
        return cls(
            base=math.log(prior / (1 - prior)),
            after={key: odds(value) for key, value in after.items()},
            before={key: odds(value) for key, value in before.items()},
            lengths=[odds(smoothed(lengths[length], trials)) for length, trials in enumerate(reaching, 1)],
            capitals=capitals > count / 2,
            stop=next((mark for mark, times in stops.items() if times > count / 2), ""),
        )

    @classmethod
    def load(cls, file: Path) -> "Boundaries":
        return stored.load(cls, file, FORMAT)

    def save(self, file: Path) -> None:
        write_text(file, json.dumps(asdict(self), ensure_ascii=False) + "\n")

    def odds(self, words: Sequence[str], following: str) -> float:
        """The log-odds that a sentence of these words ends before the following one."""
        last = [_normalized(word).strip() for word in words[-2:]]
        after = self.after.get(" ".join(last), self.after.get(last[-1], 0))
        length = self.lengths[min(len(words), len(self.lengths)) - 1]
        return self.base + after + self.before.get(_normalized(following).strip(), 0) + length


class Segmenter:
    """Uses sentence punctuation while the text has it, and `boundaries` otherwise. It looks one word ahead at most."""

    def __init__(
        self, boundaries: Boundaries | None = None, longest: int | None = None, language: str | None = None
    ) -> None:
        self._boundaries, self._max_words, self._split = boundaries, longest, SentenceSplitter(language)
        self._words_since_punctuation: int | None = None

    def ends_before(self, words: Sequence[str], following: str) -> bool:
        return self._active_boundaries is not None and self._active_boundaries.odds(words, following) > 0

    def ends_after(self, words: Sequence[str]) -> bool:
        """Call this once for each word."""
        if self._words_since_punctuation is None:  # a text that starts with a capital is assumed to have punctuation
            self._words_since_punctuation = 0 if words[0].lower() != words[0] else MAX_SEGMENT_WORDS
        marked = len(self._split(f"Words {words[-1]} Words")) > 1
        self._words_since_punctuation = 0 if marked else self._words_since_punctuation + 1
        no_evidence = self._words_since_punctuation > MAX_SEGMENT_WORDS and not self._boundaries
        return marked or len(words) >= (
            self._max_words or (MAX_UNPUNCTUATED_WORDS if no_evidence else MAX_SEGMENT_WORDS)
        )

    def add_case_and_punctuation(self, text: str, ended: bool) -> str:
        """Add the initial capital and the final punctuation that the model saw in training."""
        if self._active_boundaries is None:
            return text
        if self._active_boundaries.capitals:
            text = text[:1].title() + text[1:]
        return text + self._active_boundaries.stop if ended else text

    @property
    def _active_boundaries(self) -> Boundaries | None:
        return self._boundaries if (self._words_since_punctuation or 0) > MAX_SEGMENT_WORDS else None


def _normalized(text: str) -> str:
    return _PUNCTUATION.sub("", unicodedata.normalize("NFC", text.lower()))
