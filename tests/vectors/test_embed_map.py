import json

import numpy as np
import pytest
from support import mtkit, write

from mtkit.errors import DataError
from mtkit.lexicon.dictionaries import precision_at_1, read_dictionary, translations
from mtkit.lexicon.induction import shared_vectors
from mtkit.lexicon.mapping import map_vectors
from mtkit.lexicon.neighbours import csls, unit_length
from mtkit.lexicon.vectors import Vectors
from mtkit.streams import Source


def space(size, seed, prefix="s", dimensions=12):
    """Uneven clusters, as real vectors have."""
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(15, dimensions))[random.integers(15, size=size)] + random.normal(
        size=(size, dimensions)
    )
    return Vectors([f"{prefix}{row}" for row in range(size)], matrix * np.linspace(1.5, 0.7, dimensions))


def copy(vectors, noise=0.0, shuffle=True, same=0):
    """A rotated copy under other names, but for the first `same`; and the true dictionary."""
    random = np.random.default_rng(9)
    turn = np.linalg.qr(random.normal(size=(vectors.dimensions,) * 2))[0]
    order = random.permutation(len(vectors)) if shuffle else np.arange(len(vectors))
    words = [word if row < same else f"t{row}" for row, word in enumerate(vectors.words)]
    matrix = vectors.matrix @ turn + noise * random.normal(size=vectors.matrix.shape)
    return Vectors([words[row] for row in order], matrix[order]), list(zip(vectors.words, words, strict=True))


def test_csls_is_its_formula():
    random = np.random.default_rng(0)
    for height, width in [(3, 4), (600, 2100)]:  # the second takes several blocks each way
        x, z = unit_length(random.normal(size=(height, 6))), unit_length(random.normal(size=(width, 6)))
        cosines = x @ z.T
        scores = 2 * cosines - np.sort(cosines)[:, -10:].mean(1)[:, None] - np.sort(cosines, 0)[-10:].mean(0)
        for found, expected in zip(csls(x, z, 3), (scores, scores.T), strict=True):
            np.testing.assert_allclose(found.scores, -np.sort(-expected)[:, :3], atol=1e-5)
            np.testing.assert_allclose(np.take_along_axis(expected, found.rows, 1), found.scores, atol=1e-5)


@pytest.mark.parametrize(("size", "dimensions"), [(40, 64), (300, 12), (5000, 20)])
def test_a_rotated_shuffled_copy_is_recovered_exactly(size, dimensions):
    source = space(size, 1, dimensions=dimensions)
    target, truth = copy(source)
    mapping = map_vectors(source, target, "unsupervised")
    rows = mapping.target.rows()
    np.testing.assert_allclose(
        mapping.target.matrix[[rows[word] for _, word in truth]], mapping.source.matrix, atol=1e-3
    )
    assert precision_at_1(mapping.source, mapping.target, truth, spelling=False) == (100, size, 1)
    assert not mapping.verdict.failed


@pytest.mark.parametrize("start", ["unsupervised", "identical", "dictionary"])
def test_a_noisy_copy_from_each_start(start):
    source = space(250, 2)
    target, truth = copy(source, noise=0.2, shuffle=start != "unsupervised", same=20 * (start == "identical"))
    mapping = map_vectors(source, target, **{"dictionary": truth[:20]} if start == "dictionary" else {"start": start})
    assert precision_at_1(mapping.source, mapping.target, truth[20:]).precision > 95
    assert not mapping.verdict.failed


@pytest.mark.parametrize("seed", [10, 11, 12])
def test_small_unrelated_spaces_do_not_pass_by_chance(seed):
    assert map_vectors(space(40, seed), space(40, seed + 50, "u")).verdict.failed


def test_spaces_of_different_sizes_and_the_same_seed():
    source = space(150, 3)
    target, truth = copy(source, noise=0.1, same=20)
    target = Vectors(target.words, np.pad(target.matrix, ((0, 0), (0, 5))))
    first, second = (map_vectors(source, target, "identical") for _ in range(2))
    assert precision_at_1(first.source, first.target, truth).precision > 95
    assert np.array_equal(first.target.matrix, second.target.matrix)


def test_spelling_settles_a_close_call():
    source = Vectors(["théâtre", "chien"], [[1, 0, 0], [0, 1, 0]])
    target = Vectors(["cinema", "theatre", "dog"], [[1, 0, 0.6], [1, 0, -0.7], [0, 1, 0.7]])
    found = [translations(source, target, ["théâtre", "?"], spelling) for spelling in (False, True)]
    assert [{word: best for word, (best, _) in each.items()} for each in found] == [
        {"théâtre": "cinema"},
        {"théâtre": "theatre"},
    ]


def test_the_command(tmp_path):
    source = space(200, 4)
    target, truth = copy(source)
    source.save(tmp_path / "a.vec")
    target.save(tmp_path / "b.vec.gz")
    write(tmp_path / "test", "".join(f"{word} {translation}\r\n" for word, translation in [*truth, ("rare", "t1")]))
    assert "100.0% of 200" in mtkit("embed-map", "a.vec", "b.vec.gz", "-o", "out", "--test", "test", cwd=tmp_path).err
    assert read_dictionary(Source(tmp_path / "out" / "dictionary.tsv", columns=1)) == truth
    assert Vectors.load(tmp_path / "out" / "target.vec").words == target.words
    assert "input" in mtkit("embed-map", "out/source.vec", "a.vec", "-o", "out", cwd=tmp_path, status=2).err
    assert "not an earlier mapping" in mtkit("embed-map", "a.vec", "a.vec", "-o", tmp_path, cwd=tmp_path, status=2).err

    space(200, 5, "u").save(tmp_path / "unrelated.vec")
    assert "has failed" in mtkit("embed-map", "a.vec", "unrelated.vec", "-o", "out", cwd=tmp_path, status=1).err
    assert json.loads((tmp_path / "out" / "report.json").read_text())["details"]["failed"]


def test_a_word_with_spaces_does_not_cost_the_mapping(tmp_path):
    source = space(40, 4)
    source.save(tmp_path / "a.vec")
    write(tmp_path / "b.vec", (tmp_path / "a.vec").read_text().partition("\n")[2] + ". . ." + " 1" * 12)
    assert "space-in-word 1" in mtkit("embed-map", "a.vec", "b.vec", "-o", "out", cwd=tmp_path).err
    assert Vectors.load(tmp_path / "out" / "target.vec").words == source.words


def test_dictionaries_that_do_not_fit():
    with pytest.raises(DataError, match="line 2"):
        read_dictionary(Source.of(["chat cat", "pomme de terre potato"]))
    source = space(20, 1)
    target, truth = copy(source)
    with pytest.raises(DataError, match="direction"):
        map_vectors(source, target, dictionary=[pair[::-1] for pair in truth])
    with pytest.raises(DataError, match="no word in common"):
        map_vectors(source, target, "identical")


def text(prefix, seed, world=0):
    """Sentences from a Markov chain over 60 words. Ten are spelt the same in every language."""
    steps = np.random.default_rng(world).gamma(0.15, size=(60, 60)) / np.arange(5, 65)
    steps, random = np.cumsum(steps / steps.sum(1, keepdims=True), 1), np.random.default_rng(seed)
    rows = [random.integers(60, size=1500)]
    for _ in range(7):
        rows.append((steps[rows[-1]] < random.random((1500, 1))).sum(1).clip(max=59))
    return [[f"{prefix * bool(word % 6)}{word}" for word in sentence] for sentence in np.transpose(rows).tolist()]


def test_small_texts_that_are_not_parallel():
    pytest.importorskip("scipy")
    source, target, facts = shared_vectors(text("a", 1), text("b", 2))
    truth = [(f"a{word}", f"b{word}") for word in range(60) if word % 6]
    assert precision_at_1(source, target, truth, spelling=False).precision > 90 and not facts["failed"]
    np.testing.assert_allclose(np.linalg.norm(source.matrix, axis=1), 1, atol=1e-4)
    assert shared_vectors(text("a", 1), text("b", 2, world=1))[2]["failed"]
