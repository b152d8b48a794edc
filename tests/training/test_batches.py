import tracemalloc
from itertools import islice, takewhile

import numpy as np
import pytest

from mtkit.training import batches as module
from mtkit.training.batches import batches
from mtkit.training.dataset import EncodedCorpus, append, flatten


def numbered(folder, size):
    """Pair n is n and -n, each repeated a few times."""
    rows = [([n] * (1 + n % 7), [-n] * (1 + n % 11)) for n in range(size)]
    for part in (rows[: size // 2], rows[size // 2 :]):
        append(folder, *flatten(part))
    return EncodedCorpus.open(folder)


@pytest.mark.parametrize("size", [1, 2, 64, 360, 1001])
def test_each_pair_stays_whole_and_is_seen_once_an_epoch(size, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "WINDOW", 100)
    corpus, windows = numbered(tmp_path, size), -(-size // 100)
    for epoch in (0, 1):
        stream = batches(corpus, 60, 5, (epoch * windows, 0))
        seen = [
            pairs for _, pairs, _ in takewhile(lambda item, end=(epoch + 1) * windows: item.position[0] < end, stream)
        ]
        assert sorted(np.concatenate(seen)) == list(range(size))
        for pairs in seen:
            assert len(pairs) * (corpus.lengths(pairs).max() + 1) <= 60
            assert corpus.take(pairs).tolist() == [i for n in pairs for i in [n] * (1 + n % 7) + [-n] * (1 + n % 11)]


def test_the_order_follows_the_seed_and_goes_on_from_any_position(tmp_path):
    corpus = numbered(tmp_path, 50)

    def order(seed, start=(0, 0), count=30):
        return [(pairs.tolist(), position) for _, pairs, position in islice(batches(corpus, 60, seed, start), count)]

    assert order(1) == order(1) != order(2)
    for index, (_, position) in enumerate(order(1, count=20)):
        assert order(1, position, 29 - index) == order(1)[index + 1 :]


def test_shuffling_needs_no_memory_for_each_pair():
    size = 10**9
    corpus = EncodedCorpus(np.zeros(0), np.broadcast_to(np.int64(0), (2 * size + 1,)))
    tracemalloc.start()
    pairs = next(batches(corpus, 100, 1)).pairs
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and np.ptp(pairs) > size / 2
