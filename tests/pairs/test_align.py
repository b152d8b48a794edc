import json
import random

import pytest
from support import mtkit, shared_lines, write

from mtkit.errors import DataError, UsageError
from mtkit.filters.align.aligner import align_sentences
from mtkit.filters.align.documents import align_documents

SHAPES = [(1, 1)] * 30 + [(1, 0), (0, 1), (2, 1), (1, 2), (3, 1)]


def documents(pairs, shapes):
    """Both sides' sentences and the true groups. A side with fewer sentences has them merged, or none."""
    sides, truth, done = ([], []), set(), 0
    for shape in shapes:
        part, done = pairs[done : done + max(shape)], done + max(shape)
        truth.add(tuple(range(len(side), len(side) + size) for side, size in zip(sides, shape, strict=True)))
        for side, size, texts in zip(sides, shape, zip(*part, strict=True), strict=True):
            side += texts if size == len(part) else [" ".join(texts)] * size
    return sides, set(filter(all, truth))


def f1(sides, truth):
    found = {group[:2] for group in align_sentences([sides]) if group.source and group.target}
    return 2 * len(found & truth) / (len(found) + len(truth))


def test_groups_and_gaps_with_a_dictionary_learnt_on_the_way(corpus):
    assert f1(*documents(corpus(700, 1), random.Random(1).choices(SHAPES, k=500))) > 0.98


def test_a_missing_chapter_far_wider_than_the_band(corpus):
    assert f1(*documents(corpus(5000, 1), [(1, 1)] * 1500 + [(0, 1)] * 1500 + [(1, 1)] * 2000)) > 0.99


def test_two_sentences_cut_in_different_places(corpus):
    source, target = map(list, zip(*corpus(300, 1), strict=True))
    source[100:102], target[100:102] = (
        [f"{source[100]} {source[0]}", source[101]],
        [target[100], f"{target[0]} {target[101]}"],
    )
    assert (range(100, 102), range(100, 102)) in {group[:2] for group in align_sentences([(source, target)])}


@pytest.mark.parametrize("language", ["ga", "zh"])
def test_news(language):
    pairs = list(zip(shared_lines("ntrex/test.en.xz"), shared_lines(f"ntrex/test.{language}.xz"), strict=True))
    assert f1(*documents(pairs, random.Random(1).choices(SHAPES, k=400))) > 0.95


def test_every_sentence_is_in_one_group_within_its_document(corpus):
    rng, texts = random.Random(1), [side for pair in corpus(20, 1) for side in pair] + ["-", "1", "图"]
    for _ in range(25):
        sizes = [[rng.choice((0, 1, 2, 9, 40)) for _ in "st"] for _ in range(rng.randint(1, 4))]
        groups = align_sentences([[rng.choices(texts, k=size) for size in pair] for pair in sizes])
        owners = [[number for number, pair in enumerate(sizes) for _ in range(pair[side])] for side in range(2)]
        for side in range(2):
            assert [index for group in groups for index in group[side]] == list(range(len(owners[side])))
        for group in groups:
            assert len({owners[side][index] for side in range(2) for index in group[side]}) == 1
            assert 0 <= group.confidence <= 1


def test_a_short_document_with_a_model(model, corpus, tmp_path):
    pairs = corpus(6, 2)
    source = "\ufeff" + "\r\n\r\n".join(pair[0] for pair in pairs[:2] + pairs[3:])
    target = write(tmp_path / "b", "\n".join(pair[1] for pair in pairs).replace(" ", "\t", 1))
    options = ["--model", model, "--report", tmp_path / "report"]
    rows = [line.split("\t") for line in mtkit("align", "eo", "fi", "-", target, *options, stdin=source).lines]
    assert [tuple(row[:2]) for row in rows] == pairs[:2] + pairs[3:] and all(float(row[2]) > 0.9 for row in rows)
    report = json.loads((tmp_path / "report").read_text())
    assert (report["dropped"], report["repaired"]) == ({"empty": 4, "unmatched-target": 1}, {"tab": 1})
    align_documents(
        ["eo", "fi"], write(tmp_path / "a", source), target, [tmp_path / "out"], model=model, gaps=True, places=True
    )
    assert (tmp_path / "out").read_text().splitlines()[2] == f"\t{pairs[2][1]}\t0.000\t\t{target}:3"
    with pytest.raises(UsageError, match="swap"):
        align_documents(["fi", "eo"], target, target, model=model)


def test_folders_are_paired_by_name(corpus, tmp_path):
    pairs, folders = corpus(60, 3), [tmp_path / "eo", tmp_path / "fi"]
    for side, folder in enumerate(folders):
        (folder / "part").mkdir(parents=True)
        write(folder / ".hidden", b"\xff")
        for name, part in (("a", pairs[:30]), ("part/b", pairs[30:])):
            write(folder / f"{name}_{folder.name.upper()}.txt", "".join(pair[side] + "\n" for pair in part))
    lone = write(folders[0] / "c.txt", "Alone.\n")
    result = mtkit("align", "eo", "fi", *folders, "-o", tmp_path / "one", "-o", tmp_path / "two")
    assert list(zip(*((tmp_path / name).read_text().splitlines() for name in ("one", "two")), strict=True)) == pairs
    assert f"no counterpart, such as {lone}" in result.err and "warning" not in result.err
    with pytest.raises(UsageError, match="both an input and an output"):
        align_documents(["eo", "fi"], *folders, [folders[1] / "a_FI.txt"])
    with pytest.raises(UsageError, match="two files or two folders"):
        align_documents(["eo", "fi"], folders[0], lone)
    with pytest.raises(DataError, match="matching name"):
        align_documents(["eo", "fi"], folders[0] / "part", folders[1])


def test_unrelated_documents_give_no_pairs_and_a_warning(corpus, tmp_path):
    files = [write(tmp_path / str(side), "\n".join(pair[side] for pair in corpus(300, side))) for side in range(2)]
    result = mtkit("align", "eo", "fi", *files, "-q")
    assert result.out == "" and "do not look like translations" in result.err


def test_one_unrelated_pair_among_folders(corpus, tmp_path):
    folders = [tmp_path / "eo", tmp_path / "fi"]
    for side, folder in enumerate(folders):
        folder.mkdir()
        for name, seed in {"a": 1, "b": 2 + side, "c": 4}.items():
            write(folder / name, "\n".join(pair[side] for pair in corpus(40, seed)))
    report = align_documents(["eo", "fi"], *folders, [tmp_path / "out"])
    rows = [tuple(line.split("\t")[:2]) for line in (tmp_path / "out").read_text().splitlines()]
    assert rows == corpus(40, 1) + corpus(40, 4) and +report.dropped == {"unrelated": 80}
    assert str(folders[1] / "b") in report.warnings[0]


def test_unrelated_appendices_give_no_pairs(corpus):
    sides = [[pair[side] for pair in corpus(200, 1) + corpus(100, 2 + side)] for side in range(2)]
    pairs = [group for group in align_sentences([sides]) if group.source and group.target]
    assert 200 <= len(pairs) < 205


def test_a_translation_that_splits_every_sentence_is_related(corpus):
    assert f1(*documents(corpus(200, 1), [(1, 2)] * 100)) > 0.95


def test_low_confidence_is_dropped_on_request(corpus, tmp_path):
    pairs = corpus(50, 1)
    source = write(tmp_path / "a", "\n".join(pair[0] for pair in pairs[:20] + pairs[19:]))  # either copy may match
    target = write(tmp_path / "b", "\n".join(pair[1] for pair in pairs))
    report = align_documents(["eo", "fi"], source, target, [tmp_path / "out"], threshold=0.9)
    assert report.dropped["low-confidence"] == 2
