"""Word lists: reading them, inducing one from a shared space, and precision at 1."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from mtkit.errors import DataError
from mtkit.lexicon.matching import Matcher, doubt
from mtkit.lexicon.neighbours import csls, nearest, unit
from mtkit.lexicon.vectors import Vectors
from mtkit.streams import Source

_COMMON = 20_000  # source words, among which a target word's neighbours are sought


class Precision(NamedTuple):
    precision: float  # per cent
    words: int  # those that have a vector, as has one of their translations
    coverage: float  # their share of the dictionary's source words


def read_dictionary(source: Source) -> list[tuple[str, str]]:
    """A word and its translation on each line, parted by a tab or else by a space. Further columns are ignored."""
    pairs = []
    for block in source.blocks():
        for index, line in enumerate(block.lines()):
            fields = [field.strip() for field in line.split(b"\t")[:2]] if b"\t" in line.strip() else line.split()
            if len(fields) == 2:
                pairs.append((fields[0].decode(), fields[1].decode()))
            elif fields:
                raise DataError(f"{block.place(index)}: not a word and its translation; part the two by a tab")
    if not pairs:
        raise DataError(f"{source.name} is empty; give a word and its translation on each line")
    return pairs


def translations(
    source: Vectors, target: Vectors, words: Iterable[str], spelling: bool = True
) -> dict[str, tuple[str, float]]:
    """For each of these words that has a vector, its best translation, and the cosine between the two.

    The best is the nearest by CSLS; with `spelling`, words that are spelt alike count as nearer.
    """
    rows = source.rows()
    asked = {word: rows[word] for word in words if word in rows}
    chosen = sorted({*range(min(_COMMON, len(source))), *asked.values()})
    x, z = unit(source.matrix[chosen]), unit(target.matrix)
    if spelling:
        hints = doubt(float(nearest(x[:1000], z, 1)[0].scores.mean()))
        best = (
            Matcher([source.words[row] for row in chosen], target.words, 0, frequency=False).match(x, z, hints).forward
        )
    else:
        best = csls(x, z)[0].rows[:, 0]
    partners = [target.words[column] for column in best.tolist()]
    found = dict(zip(chosen, zip(partners, (x * z[best]).sum(1).tolist(), strict=True), strict=True))
    return {word: found[row] for word, row in asked.items()}


def testable(source: Vectors, target: Vectors, test: Iterable[tuple[str, str]]) -> tuple[dict[str, set[str]], int]:
    """The test words that could be got right, with their translations; and the number of all test words."""
    left, right = set(source.words), set(target.words)
    gold, everyone = defaultdict(set), set()
    for word, translation in test:
        everyone.add(word)
        if word in left and translation in right:
            gold[word].add(translation)
    if not gold:
        raise DataError("no pair of the test dictionary has vectors on both sides; check its direction and its casing")
    return gold, len(everyone)


def precision_at_1(
    source: Vectors, target: Vectors, test: Iterable[tuple[str, str]], spelling: bool = True
) -> Precision:
    """A word is right if its best translation is any of its translations."""
    gold, everyone = testable(source, target, test)
    right = sum(found in gold[word] for word, (found, _) in translations(source, target, gold, spelling).items())
    return Precision(100 * right / len(gold), len(gold), len(gold) / everyone)
