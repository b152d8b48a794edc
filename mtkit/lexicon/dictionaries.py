"""Bilingual dictionaries: reading them, inducing one from a shared space, and precision at 1."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from mtkit.errors import DataError
from mtkit.lexicon.matching import Matcher, prior_weight_for
from mtkit.lexicon.neighbours import csls, nearest, unit_length
from mtkit.lexicon.vectors import Vectors
from mtkit.streams import Source

_CSLS_WORDS = 20_000  # the most frequent source words, used for the CSLS neighbourhoods of target words


class Precision(NamedTuple):
    precision: float  # per cent
    words: int  # test words that have a vector, and a translation with a vector
    coverage: float  # their fraction of the dictionary's source words


def read_dictionary(source: Source) -> list[tuple[str, str]]:
    """A word and its translation on each line, separated by a tab or a space. Further columns are ignored."""
    pairs = []
    for block in source.blocks():
        for index, line in enumerate(block.lines()):
            fields = [field.strip() for field in line.split(b"\t")[:2]] if b"\t" in line.strip() else line.split()
            if len(fields) == 2:
                pairs.append((fields[0].decode(), fields[1].decode()))
            elif fields:
                raise DataError(f"{block.location(index)}: not a word and its translation; separate them with a tab")
    if not pairs:
        raise DataError(f"{source.name} is empty; give a word and its translation on each line")
    return pairs


def translations(
    source: Vectors, target: Vectors, words: Iterable[str], spelling: bool = True
) -> dict[str, tuple[str, float]]:
    """For each of these words that has a vector, its best translation, and the cosine between the two.

    The best is the nearest by CSLS; with `spelling`, similar spelling gives a bonus.
    """
    rows = source.rows()
    requested = {word: rows[word] for word in words if word in rows}
    chosen = sorted({*range(min(_CSLS_WORDS, len(source))), *requested.values()})
    x, z = unit_length(source.matrix[chosen]), unit_length(target.matrix)
    if spelling:
        prior_weight = prior_weight_for(float(nearest(x[:1000], z, 1)[0].scores.mean()))
        matcher = Matcher([source.words[row] for row in chosen], target.words, seed=0, frequency=False)
        best = matcher.match(x, z, prior_weight).forward
    else:
        best = csls(x, z)[0].rows[:, 0]
    partners = [target.words[column] for column in best.tolist()]
    found = dict(zip(chosen, zip(partners, (x * z[best]).sum(1).tolist(), strict=True), strict=True))
    return {word: found[row] for word, row in requested.items()}


def testable(source: Vectors, target: Vectors, test: Iterable[tuple[str, str]]) -> tuple[dict[str, set[str]], int]:
    """The test words in the vocabulary, with their translations, and the total number of test words."""
    source_words, target_words = set(source.words), set(target.words)
    gold = defaultdict(set)
    test_words = set()
    for word, translation in test:
        test_words.add(word)
        if word in source_words and translation in target_words:
            gold[word].add(translation)
    if not gold:
        raise DataError("no pair of the test dictionary has vectors on both sides; check its direction and its casing")
    return gold, len(test_words)


def precision_at_1(
    source: Vectors, target: Vectors, test: Iterable[tuple[str, str]], spelling: bool = True
) -> Precision:
    """A word is correct if its best translation is one of its reference translations."""
    gold, total = testable(source, target, test)
    correct = sum(found in gold[word] for word, (found, _) in translations(source, target, gold, spelling).items())
    return Precision(100 * correct / len(gold), len(gold), len(gold) / total)
