"""New pairs from a small corpus, by aligned substitution: words are replaced on both sides by other aligned words.

A model that sees a few thousand pairs many times learns them by heart, and then drops or mangles rare words. Here each
rare word appears in many sentences, as in Fadaee et al. (2017), and invented words teach the model to copy.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np
import regex

from mtkit.streams import Source
from mtkit.text.scripts import UNSPACED_SCRIPTS
from mtkit.training.augmentation import copying
from mtkit.training.augmentation.lexicon import Pair

TOKEN = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]+|\S\p{{M}}*", regex.V1)

MAX_PHRASE_WORDS = 3  # of a source phrase that is replaced
MAX_FRAGMENT_WORDS, MIN_FRAGMENT_WORDS = 14, 3
WORD_RATE, PHRASE_RATE = 0.35, 0.12  # the probability that a word, or a longer phrase, is replaced
MIN_BLENDED_LETTERS = 4
COPY_SHARE = 0.2  # of the replacements; these are invented, and the same on both sides
FRAGMENT_SHARE = 0.4  # of the new pairs; these are cut out of a sentence
JOINED_SHARE, MAX_JOINED_LETTERS = 0.5, 50  # of the short new pairs, this share get a second pair after them
FUNCTION_WORD_SHARE = 0.002  # of all source tokens; a more frequent word is not replaced
RARITY_EXPONENT = 0.7  # 0 would draw replacements by their frequency, and 1 uniformly
MAX_RARE_COUNT = 10
MIN_JUDGED_WORDS, MIN_CONFIRMED_SHARE = 6, 0.45  # see `is_translation`

Context = tuple[str, str]  # the function words or punctuation around a source phrase; "*" is any other word


class _Phrase(NamedTuple):
    """A phrase pair that is consistent with the word alignment, as ranges of characters."""

    source: copying.Range
    target: copying.Range
    words: int
    context: Context


class _AlignedPair:
    def __init__(self, pair: Pair, tokens: Sequence[list[regex.Match[str]]], links: list[tuple[int, int]]) -> None:
        self.pair = pair
        self.words = [token[0].lower() for token in tokens[0]]
        self.linked_words = {(self.words[source], tokens[1][target][0].lower()) for source, target in links}
        self.sites: list[_Phrase] = []  # the phrases that may be replaced
        self._spans = [[token.span() for token in side] for side in tokens]
        self._links: list[list[list[int]]] = [[[] for _ in side] for side in tokens]
        for source, target in links:
            self._links[0][source].append(target)
            self._links[1][target].append(source)

    def is_translation(self, word_counts: Counter[str], link_counts: Counter[tuple[str, str]]) -> bool:
        """The aligner links the words of any pair, so only links that other pairs have too are evidence."""
        common = {word for word in self.words if word_counts[word] > 2}
        confirmed = {link[0] for link in self.linked_words if link_counts[link] > 1}
        return len(common) < MIN_JUDGED_WORDS or len(common & confirmed) >= MIN_CONFIRMED_SHARE * len(common)

    def phrase(self, start: int, end: int, context: Context = ("", "")) -> _Phrase | None:
        """These source tokens with their translation, if no link leaves the two."""
        forward, backward = self._links
        if not (forward[start] and forward[end - 1]):
            return None
        targets = [target for links in forward[start:end] for target in links]
        first, last = min(targets), max(targets)
        if last - first > 2 * (end - start):
            return None
        if any(not start <= source < end for links in backward[first : last + 1] for source in links):
            return None
        sources, translations = self._spans
        source, target = (sources[start][0], sources[end - 1][1]), (translations[first][0], translations[last][1])
        return _Phrase(source, target, end - start, context)

    def texts(self, phrase: _Phrase) -> Pair:
        """As they would be written inside a sentence."""
        return Pair(*(_inner_text(text, span) for text, span in zip(self.pair, phrase[:2], strict=True)))


class Recombiner:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        aligned = list(_align(pairs))
        counts = Counter(word for one in aligned for word in one.words)
        limit = FUNCTION_WORD_SHARE * counts.total()
        fixed = {word for word, count in counts.items() if count > limit or not word[0].isalnum()}
        # An edit could damage a placeholder or a URL.
        aligned = [one for one in aligned if all(one.pair) and not copying.find_spans(one.pair.source)]
        self._known = {one.pair: one for one in aligned}
        link_counts = Counter(link for one in aligned for link in one.linked_words)
        self._translations = [one for one in aligned if one.is_translation(counts, link_counts)]
        self._long_words = [word for word in counts if word.isalpha() and len(word) >= MIN_BLENDED_LETTERS]
        found: dict[Context, list[tuple[Pair, int]]] = defaultdict(list)
        for one in self._translations:
            one.sites = list(_sites(one, fixed))
            for site in one.sites:
                found[site.context].append((one.texts(site), site.words))
        frequency = Counter(texts.source for options in found.values() for texts, _ in options)
        self._replacements = {}
        for context, options in found.items():
            weights = (_rate(words) / frequency[texts.source] ** RARITY_EXPONENT for texts, words in options)
            self._replacements[context] = [texts for texts, _ in options], list(accumulate(weights))

    def __call__(self, pair: Pair, random: Random) -> Pair:
        """A new pair made from this one, or from another if this one is not a translation."""
        aligned = self._known.get(pair)
        if aligned is None or not self._translations:
            return pair
        if not aligned.sites:
            aligned = random.choice(self._translations)
        new = self._rewrite(aligned, random)
        if len(new.source) < MAX_JOINED_LETTERS and random.random() < JOINED_SHARE:
            second = self._rewrite(random.choice(self._translations), random, as_continuation=new.source[-1].isalnum())
            return Pair(_joined(new.source, second.source), _joined(new.target, second.target))
        return new

    def _rewrite(self, aligned: _AlignedPair, random: Random, as_continuation: bool = False) -> Pair:
        whole = _Phrase((0, len(aligned.pair.source)), (0, len(aligned.pair.target)), len(aligned.words), ("", ""))
        kept = (_fragment(aligned, random) if random.random() < FRAGMENT_SHARE else None) or whole
        sides: tuple[list[tuple[copying.Range, str]], ...] = [], []
        free_from = kept.source[0]
        for site in aligned.sites:
            if free_from <= site.source[0] and site.source[1] <= kept.source[1] and random.random() < _rate(site.words):
                free_from = site.source[1]
                for edits, span, text in zip(sides, site[:2], self._replacement(site, aligned, random), strict=True):
                    edits.append((span, text))
        return Pair(*(_edited(*side, as_continuation) for side in zip(aligned.pair, kept[:2], sides, strict=True)))

    def _replacement(self, site: _Phrase, aligned: _AlignedPair, random: Random) -> Pair:
        if random.random() < COPY_SHARE and self._long_words:
            if random.random() < 0.2:
                return Pair(*[str(random.randrange(10 ** random.randint(1, 5)))] * 2)
            # The start of one source word and the end of another look like the unknown words of real input.
            first, second = random.choices(self._long_words, k=2)
            word = first[: random.randint(2, len(first) - 1)] + second[random.randint(2, len(second) - 1) :]
            if all(copying.script(word) == copying.script(text) for text in aligned.texts(site)):
                return Pair(*[word.capitalize() if random.random() < 0.15 else word] * 2)
        options, cumulative_weights = self._replacements[site.context]
        return random.choices(options, cum_weights=cumulative_weights)[0]


def rare_word_share(pairs: Source) -> float:
    """The share of a corpus's words, on both sides, that occur too seldom to be learnt well."""
    counts = Counter[str]()
    for block in pairs.blocks():
        for side in (0, 1):
            counts.update(TOKEN.findall("\n".join(block.texts(side)).lower()))
    words = [count for word, count in counts.items() if word[0].isalnum()]
    return sum(count for count in words if count <= MAX_RARE_COUNT) / max(1, sum(words))


def _align(pairs: Sequence[Pair]) -> Iterator[_AlignedPair]:
    from mtkit.lexicon.alignment import RaggedIds
    from mtkit.smt.aligner import align

    tokens = [[list(TOKEN.finditer(text)) for text in pair] for pair in pairs]
    ids: dict[str, int] = {}
    rows = [[[ids.setdefault(token[0].lower(), len(ids)) for token in one[side]] for one in tokens] for side in (0, 1)]
    source, target = (RaggedIds.of(side, max(1, len(ids))) for side in rows)
    alignment = align(source, target, ids)
    numbers = np.searchsorted(source.bounds, alignment.sources, "right") - 1
    positions = alignment.sources - source.bounds[numbers], alignment.targets - target.bounds[numbers]
    links = defaultdict(list)
    for number, *link in zip(numbers.tolist(), *(side.tolist() for side in positions), strict=True):
        links[number].append((link[0], link[1]))
    return (_AlignedPair(pair, tokens[number], links[number]) for number, pair in enumerate(pairs))


def _sites(aligned: _AlignedPair, fixed: set[str]) -> Iterator[_Phrase]:
    """Short phrases that start and end with a content word, in source order."""
    words = aligned.words
    classes = ["", *(word if word in fixed else "*" for word in words), ""]
    for start in (index for index, word in enumerate(words) if word not in fixed):
        for end in range(start + 1, min(start + MAX_PHRASE_WORDS, len(words)) + 1):
            context = classes[start], classes[end + 1]
            if words[end - 1] not in fixed and (phrase := aligned.phrase(start, end, context)):
                yield phrase


def _fragment(aligned: _AlignedPair, random: Random) -> _Phrase | None:
    for _ in range(10):
        length = random.randint(MIN_FRAGMENT_WORDS, MAX_FRAGMENT_WORDS)
        if length < len(aligned.words):
            start = random.randint(0, len(aligned.words) - length)
            if phrase := aligned.phrase(start, start + length):
                return phrase
    return None


def _rate(words: int) -> float:
    return WORD_RATE if words == 1 else PHRASE_RATE


def _edited(text: str, kept: copying.Range, edits: list[tuple[copying.Range, str]], as_continuation: bool) -> str:
    """The kept range with its edits. It starts with a capital if the text did, unless it continues a sentence."""
    start, end = kept
    if as_continuation:
        text = _inner_text(text, (0, len(text)))
    new = copying.apply_edits(text[start:end], [(first - start, last - start, words) for (first, last), words in edits])
    return new[0].upper() + new[1:] if text[0].isupper() and not as_continuation else new


def _inner_text(text: str, span: copying.Range) -> str:
    """Without the capital that starts a sentence."""
    part = text[slice(*span)]
    lower = part[0].lower()
    return lower + part[1:] if span[0] == 0 and part[1:2].islower() and len(lower) == 1 else part


def _joined(first: str, second: str) -> str:
    return f"{first} {second}" if " " in first + second else first + second
