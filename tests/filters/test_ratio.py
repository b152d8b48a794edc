import random
import re

from support import mtkit

from mtkit.filters.ratio import RatioFilter
from mtkit.streams import apply

LIBRARY = "We are going to the library tomorrow morning."


def test_length_suits_the_script():
    result = mtkit("ratio-filter", stdin=f"{LIBRARY}\t我们明天上午去图书馆。\n{LIBRARY}\t好。\n")
    assert result.out == f"{LIBRARY}\t我们明天上午去图书馆。\n" and "ratio 1" in result.err


def test_short_pairs_are_forgiven():
    pairs = [("No.", "Non."), ("Cancel", "Annuler"), ("Please", "S'il vous plaît")]
    assert list(apply(RatioFilter(), pairs)) == pairs


def test_max_ratio_is_the_word_rule_of_moses():
    def fits(pair):
        counts = sorted(len(re.findall(r"\S+", side.replace("|", ""))) for side in pair)
        return counts[0] > 0 and counts[1] / counts[0] <= 1.5

    chance = random.Random(1)
    sides = ["".join(chance.choices("aé中  \xa0\u3000\r|", k=chance.randrange(25))) for _ in range(4000)]
    pairs = list(zip(sides[::2], sides[1::2], strict=True))
    assert list(apply(RatioFilter(max_ratio=1.5), pairs)) == list(filter(fits, pairs))


def test_it_needs_pairs():
    assert "needs pairs" in mtkit("ratio-filter", stdin="One column\n", status=2).err
    assert "missing-column 1" in mtkit("ratio-filter", stdin="a\tb\nc\n").err
