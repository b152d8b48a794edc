import random

import pytest

SYLLABLES = "ba be con de er es in ka la li ment mo na on pre ra s ss ta ti tion u ver é ça".split()  # noqa: SIM905
ODD = [*"aab0 0 0  @@▁▅<>/\r\t\0\xa0\u2028\x85\u0301\ufeff¨²½™？好🦉\U0010fffd", "@@", "<s>", "<unk>", "</w>", "<0x41>"]


@pytest.fixture(scope="session")
def corpus():
    """Seeded lines of made-up words with a long tail, numbers and punctuation."""
    draw = random.Random(1)
    words = ["".join(draw.choices(SYLLABLES, k=draw.randint(1, 5))) for _ in range(1500)]
    words += [word.title() + draw.choice(",.") for word in words[:200]] + ["0" * n for n in range(1, 7)] * 20
    draw.shuffle(words)
    weights = [1 / (rank + 5) for rank in range(len(words))]
    return [" ".join(draw.choices(words, weights, k=draw.randint(1, 15))) for _ in range(2000)]


@pytest.fixture(scope="session")
def awkward(corpus):
    """Seeded lines of markers, odd spaces and unseen characters, among ordinary words."""
    draw = random.Random(2)
    parts = [*ODD, *ODD, *(word + " " for word in " ".join(corpus[:5]).split())]
    return ["".join(draw.choices(parts, k=draw.randint(0, 8))) for _ in range(3000)]


@pytest.fixture(scope="session")
def corpus_file(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("subwords") / "corpus.txt"
    path.write_text("\n".join([*corpus, ""]), encoding="utf-8")
    return path
