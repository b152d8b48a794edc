"""Translation models as scorers, and the cascade. The models are the tiny stored ones, which know number words."""

import json
import random
import shutil

import numpy as np
import pytest
from support import ROOT, mtkit, write

import mtkit as api
from mtkit.errors import DataError, UsageError
from mtkit.filters.pairs.model import PairModel
from mtkit.filters.pairs.windows import block_of
from mtkit.inference.options import RuntimeOptions
from mtkit.recipes.pair_scoring import open_feature_model, open_scorer
from mtkit.streams import Source

STORED = ROOT / "tests/format-1"
MODEL = str(STORED / "transformer")  # English to French
PAIRS = [tuple(line.split("\t")) for line in (STORED / "train.tsv").read_text().splitlines()]
SHIFTED = [(pair[0], PAIRS[index - 1][1]) for index, pair in enumerate(PAIRS)]


def scores(scorer, pairs):
    return scorer.score_all([block_of(pairs)], 1).scores


def entropies(model, pairs, **languages):
    return -np.array(api.load(model, **languages).score(*zip(*pairs, strict=True)))


def swapped(pairs):
    return [pair[::-1] for pair in pairs]


def relabelled(model, folder, **fields):
    """A copy of a model that claims other directions, which is enough to test how their scores are combined."""
    shutil.copytree(model, folder)
    manifest = folder / "model.json"
    write(manifest, json.dumps(json.loads(manifest.read_text()) | fields))
    return str(folder)


def test_a_translation_model_scores_by_inverse_perplexity(tsv):
    rows = [*PAIRS[:50], *SHIFTED[:50], ("one two", "one two"), ("one", "")]
    found = np.array(
        [float(line.split("\t")[2]) for line in mtkit("pair-filter", MODEL, "--scores", stdin=tsv(rows)).lines]
    )
    assert np.allclose(found[:100], np.exp(-entropies(MODEL, rows[:100])), atol=1e-3)
    assert (found[:50, None] > found[50:100]).mean() > 0.9 and found[100:].tolist() == [0, 0]


def test_the_columns_may_be_in_either_order():
    backward = open_scorer(MODEL, source="fr", target="en")
    assert np.allclose(scores(backward, swapped(PAIRS[:20])), scores(open_scorer(MODEL), PAIRS[:20]))
    french_first = [tuple(line.split("\t")) for line in (ROOT / "examples/sample/dev.tsv").read_text().splitlines()]
    with pytest.raises(DataError, match=r"expects en in column 1 .* --from fr --to en"):
        scores(open_scorer(MODEL), french_first)
    with pytest.raises(UsageError, match="translates only en to fr"):
        open_scorer(MODEL, source="de")


def test_two_directions_give_the_dual_conditional_cross_entropy(tmp_path):
    pairs = PAIRS[:20]
    reverse = relabelled(MODEL, tmp_path / "reverse", languages=["fr", "en"])
    directions = [["en", "fr"], ["en", "de"], ["de", "fr"], ["fr", "de"]]
    both = relabelled(STORED / "multilingual", tmp_path / "both", directions=directions)
    cases = [
        (open_scorer(MODEL, reverse=reverse), entropies(MODEL, pairs), entropies(reverse, swapped(pairs))),
        (
            open_scorer(both, source="de", target="fr"),
            entropies(both, pairs, source="de", target="fr"),
            entropies(both, swapped(pairs), source="fr", target="de"),
        ),
    ]
    for scorer, forward, backward in cases:
        assert np.allclose(-np.log(scores(scorer, pairs)), abs(forward - backward) + (forward + backward) / 2)
    with pytest.raises(UsageError, match="translates only en to fr"):
        open_scorer(MODEL, reverse=MODEL)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with a pair model, and the translation model that it was trained with."""
    folder = tmp_path_factory.mktemp("cascade")
    shutil.copytree(MODEL, folder / "en-fr")
    mtkit("pair-train", "en", "fr", STORED / "train.tsv", "--with", "en-fr", "-o", "pairs", "-j", 1, cwd=folder)
    return folder


def test_only_doubtful_pairs_are_scored_again(trained, tsv, tmp_path):
    rows = [*PAIRS, *SHIFTED, ("one", "")]
    first = PairModel.load(trained / "pairs").score(block_of(rows))
    low, high = np.quantile(first, [0.25, 0.75])
    doubtful = (first > low) & (first < high)
    options = ["--doubt", f"{low},{high}", "--scores", "--report", tmp_path / "report"]
    result = mtkit("pair-filter", trained / "pairs", *options, stdin=tsv(rows))
    found = np.array([float(line.split("\t")[2]) for line in result.lines])
    assert json.loads((tmp_path / "report").read_text())["details"] == {"rescored": doubtful.sum()}
    assert np.array_equal(found[~doubtful], first[~doubtful].round(4))
    assert (found[doubtful] != first[doubtful].round(4)).mean() > 0.5
    good, bad = np.split(scores(open_scorer(str(trained / "pairs"), doubt=(0, 1)), rows[:-1]), 2)
    assert np.median(good) > 0.5 > np.median(bad) and (good[:, None] > bad).mean() > 0.9


def test_scores_depend_on_neither_blocks_nor_workers(trained, tsv, tmp_path):
    rows = random.Random(1).choices(PAIRS + SHIFTED, k=1100)  # more than one window
    model, file = str(trained / "pairs"), write(tmp_path / "in", tsv(rows))
    whole = open_scorer(model, runtime=RuntimeOptions(threads=1)).score_all([block_of(rows)], 1)
    in_blocks = open_scorer(model).score_all(Source(file, block_bytes=900).blocks(), 2)
    assert whole.rescored == in_blocks.rescored > 0 and np.array_equal(whole.scores, in_blocks.scores)
    piped = api.read(Source(file, block_bytes=700)).pipe(api.PairFilter(model, 0.5))
    assert list(piped) == [row for row, score in zip(rows, whole.scores.round(4), strict=True) if score >= 0.5]
    assert piped.report.details["steps"][0]["details"]["rescored"] == whole.rescored


def test_the_models_can_move_but_not_change(trained, tmp_path):
    expected = scores(open_scorer(str(trained / "pairs")), SHIFTED)
    moved = trained.rename(tmp_path / "moved")
    try:
        model = str(moved / "pairs")
        assert np.array_equal(scores(open_scorer(model), SHIFTED), expected)
        alone = str(shutil.copy(model, tmp_path))
        with pytest.raises(DataError, match=r"en-fr, which is missing; name its new place with --with"):
            open_scorer(alone)
        assert np.array_equal(scores(open_scorer(alone, with_models=[MODEL]), SHIFTED), expected)
        with pytest.raises(DataError, match="is another model"):
            open_scorer(alone, with_models=[str(STORED / "multilingual")])
        shutil.copytree(STORED / "multilingual", tmp_path / "en-fr")
        with pytest.raises(DataError, match="which has changed"):
            open_scorer(alone)
    finally:
        moved.rename(trained)


def test_options_for_other_scorers_are_refused(trained):
    plain, cascade = str(ROOT / "tests/pairs/format-1.pairs"), str(trained / "pairs")
    for model, options in (
        (plain, {"doubt": (0, 1)}),
        (plain, {"with_models": [MODEL]}),
        (cascade, {"reverse": MODEL}),
        (cascade, {"doubt": (0.9, 0.1)}),
        (MODEL, {"hardrules": False}),
    ):
        with pytest.raises(UsageError):
            open_scorer(model, **options)
    with pytest.raises(UsageError, match="neither a translation model nor"):
        open_feature_model(plain, ["en", "fr"])
