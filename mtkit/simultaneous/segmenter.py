"""Where the sentences of a running text end, whether or not it has sentence marks."""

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
SAMPLE = 500_000  # words to learn from
LONGEST, LONGEST_BLIND = 50, 20  # words in a segment; the latter where nothing shows a sentence's end
SMOOTHING = 3  # the weight, in sightings, of what is believed before a word is seen

_PUNCTUATION = regex.compile(r"\p{P}")
_STOP = regex.compile(r"\s?\p{Sentence_Terminal}$")


@dataclass(frozen=True)
class Boundaries:
    """What sample sentences show of their edges. The tables hold log-odds, added as in naive Bayes."""

    base: float  # of a boundary between any two words
    after: dict[str, float]  # by the last word, or the last two
    before: dict[str, float]  # by the next word
    lengths: list[float]  # by the number of words so far
    capitals: bool  # do the sentences start with one?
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
            if words := units(_plain(line), unit):
                pairs = list(map(" ".join, pairwise(words)))
                seen.update(words + pairs)
                last.update(words[-1:] + pairs[-1:])
                first[words[0]] += 1
                lengths[len(words)] += 1
                stops.update(_STOP.findall(line[-2:]))
                capitals += line[0].isupper()
                if (total := total + len(words)) >= SAMPLE:
                    break
        count = lengths.total()
        prior = (count + 1) / (total + 2)

        def chance(hits: int, trials: int, belief: float = prior) -> float:
            return (hits + SMOOTHING * belief) / (trials + SMOOTHING)

        def odds(probability: float) -> float:
            return round(math.log(probability / (1 - probability) * (1 - prior) / prior), 2)

        after = {word: chance(last[word], times) for word, times in seen.items() if " " not in word}
        before = {word: chance(first[word], seen[word]) for word in after}
        for pair in (key for key, times in seen.items() if " " in key and times > 2):
            after[pair] = chance(last[pair], seen[pair], after[pair.partition(" ")[2]])
        reaching = [sum(n for size, n in lengths.items() if size >= length) for length in range(1, LONGEST + 1)]
        return cls(
            base=math.log(prior / (1 - prior)),
            after={key: odds(value) for key, value in after.items()},
            before={key: odds(value) for key, value in before.items()},
            lengths=[odds(chance(lengths[length], trials)) for length, trials in enumerate(reaching, 1)],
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
        last = [_plain(word).strip() for word in words[-2:]]
        after = self.after.get(" ".join(last), self.after.get(last[-1], 0))
        length = self.lengths[min(len(words), len(self.lengths)) - 1]
        return self.base + after + self.before.get(_plain(following).strip(), 0) + length


class Segmenter:
    """Trusts sentence marks while the text has them, and `boundaries` otherwise. It looks one word ahead at most."""

    def __init__(
        self, boundaries: Boundaries | None = None, longest: int | None = None, language: str | None = None
    ) -> None:
        self._boundaries, self._longest, self._split = boundaries, longest, SentenceSplitter(language)
        self._since_mark: int | None = None

    def ends_before(self, words: Sequence[str], following: str) -> bool:
        return self._learnt is not None and self._learnt.odds(words, following) > 0

    def ends_after(self, words: Sequence[str]) -> bool:
        """To be asked once for each word."""
        if self._since_mark is None:  # a text that opens with a capital is given time to show its marks
            self._since_mark = 0 if words[0].lower() != words[0] else LONGEST
        marked = len(self._split(f"Words {words[-1]} Words")) > 1
        self._since_mark = 0 if marked else self._since_mark + 1
        blind = self._since_mark > LONGEST and not self._boundaries
        return marked or len(words) >= (self._longest or (LONGEST_BLIND if blind else LONGEST))

    def dress(self, text: str, ended: bool) -> str:
        """Give bare words the capital and the stop that the model is used to."""
        if self._learnt is None:
            return text
        return (text[:1].title() + text[1:] if self._learnt.capitals else text) + self._learnt.stop * ended

    @property
    def _learnt(self) -> Boundaries | None:
        return self._boundaries if (self._since_mark or 0) > LONGEST else None


def _plain(text: str) -> str:
    return _PUNCTUATION.sub("", unicodedata.normalize("NFC", text.lower()))
