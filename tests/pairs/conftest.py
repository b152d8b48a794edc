import random

import pytest
from support import mtkit, write


def invented(count, seed):
    """Pairs in two invented languages that share only their numbers."""
    rng = random.Random(0)
    words = [
        [
            "".join(rng.choice(consonants) + rng.choice("aeiou") for _ in range(rng.randint(2, 4)))
            for consonants in ("bdfglmn", "kprstvz")
        ]
        for _ in range(400)
    ]
    rng, weights, pairs = random.Random(seed), [1 / (rank + 3) for rank in range(len(words))], []
    for _ in range(count):
        chosen = rng.choices(words, weights, k=rng.randint(6, 18)) + [[str(rng.randrange(999))] * 2] * (
            rng.random() < 0.2
        )
        pairs.append(tuple(" ".join(side).capitalize() + "." for side in zip(*chosen, strict=True)))
    return pairs


@pytest.fixture(scope="session")
def corpus():
    return invented


@pytest.fixture(scope="session")
def tsv():
    return lambda rows: "".join("\t".join(row) + "\n" for row in rows)


@pytest.fixture(scope="session")
def noisy():
    """The third column says what was done to a pair; two in five are noise."""
    pairs, rows = invented(1500, 1), []
    for index, (source, target) in enumerate(pairs):
        faults = {"misaligned": pairs[index - 1][1], "truncated": target[: len(target) // 2], "copy": source}
        fault = ["misaligned", "good", "truncated", "good", "good", "misaligned", "good", "copy", "good", "good"][
            index % 10
        ]
        rows.append((source, faults.get(fault, target), fault))
    return rows


@pytest.fixture(scope="session")
def model(tmp_path_factory, noisy, tsv):
    """Trained on the noisy corpus alone."""
    folder = tmp_path_factory.mktemp("pairs")
    mtkit(
        "pair-train",
        "eo",
        "fi",
        write(folder / "noisy.tsv", tsv(noisy)),
        "-o",
        folder / "model",
        "--report",
        folder / "report.json",
    )
    return folder / "model"
