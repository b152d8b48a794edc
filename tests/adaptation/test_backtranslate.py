import gzip
import json
import random
import subprocess
import time

import pytest
from support import COMMAND, mtkit, write

from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.recipes.backtranslation import BackTranslation, backtranslate, step
from mtkit.recipes.backtranslation.noise import add_noise
from mtkit.streams import Outcome, Source

ONE_THREAD = RuntimeOptions(threads=1)


def test_each_output_sits_beside_its_original_and_every_line_is_counted(world, tmp_path):
    pairs = world.general[:30]
    lines = [f"{source}\tdoc{number}\n".encode() for number, (source, _) in enumerate(pairs)]
    bad = [
        "\tx",
        " \u00a0\tx",
        "the house is on the street and " * 60 + "\tx",
        "Der Laden ist heute den ganzen Tag geschlossen.\tx",
    ]
    lines[3:3] = [*(f"{line}\n".encode() for line in bad), b"caf\xe9\tx\n"]
    options = ["--report", tmp_path / "report.json", "--rejects", tmp_path / "rejects", "--tag", "--beam", 2]
    rows = [line.split("\t") for line in mtkit("backtranslate", world.parent, *options, stdin=b"".join(lines)).lines]
    numbers = [int(row[2].removeprefix("doc")) for row in rows]
    assert numbers == sorted(numbers) and [row[1] for row in rows] == [pairs[number][0] for number in numbers]
    assert sum(row[0] == f"<bt> {pairs[number][1]}" for row, number in zip(rows, numbers, strict=True)) >= 20
    dropped = json.loads((tmp_path / "report.json").read_text())["dropped"]
    assert len(rows) + dropped.pop("loop", 0) + dropped.pop("long-output", 0) == 30  # so small a model may stumble
    assert dropped == {"empty": 2, "too-long": 1, "language": 1, "invalid-utf8": 1}
    assert [
        line.split(b"\t")[0] for line in (tmp_path / "rejects").read_bytes().splitlines()[:5]
    ] == b"4 5 6 7 8".split()


def test_a_killed_run_resumes_and_ends_with_the_same_file(world, tmp_path):
    text = write(tmp_path / "text", "".join(f"{source}\n" for source, _ in world.general) * 20)
    command = ["backtranslate", world.parent, "--sample", "--noise", "--any-language", "-j", 1, "-o"]
    killed, journal = tmp_path / "killed.tsv.gz", tmp_path / ".killed.tsv.gz.journal"
    with subprocess.Popen([*COMMAND, *map(str, [*command, killed, text])]) as process:
        while not (journal.exists() and journal.read_bytes().count(b"\n") >= 2):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert not killed.exists()
    journal.write_bytes(journal.read_bytes()[:-9])  # as if the kill had come within a write
    assert "resumed" in mtkit(*command, killed, stdin=text.read_bytes()).err
    mtkit(*command, tmp_path / "whole.tsv", text, "-j", 2)
    assert gzip.decompress(killed.read_bytes()) == (tmp_path / "whole.tsv").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killed.tsv.gz", "text", "whole.tsv"]


def test_work_on_other_text_or_settings_is_never_reused(world, tmp_path):
    def run(lines, seed, stop=False):
        def progress(report):
            if stop:
                raise KeyboardInterrupt

        job = BackTranslation(
            str(world.parent), SearchOptions(sample=True, seed=seed), check_language=False, runtime=ONE_THREAD
        )
        return backtranslate(job, Source.of(lines), [tmp_path / "out.tsv"], progress=progress)

    lines = [source for source, _ in world.general[:20]]
    for other, seed, reused in (lines[1:], 1, False), (lines, 2, False), (lines, 1, True):
        with pytest.raises(KeyboardInterrupt):
            run(lines, 1, stop=True)
        assert any("resumed" in note for note in run(other, seed).notes) == reused


def test_text_in_the_wrong_language_is_named_and_a_tab_shifts_nothing(world, tmp_path):
    job = BackTranslation(str(world.parent), runtime=ONE_THREAD)
    lines = ["Le magasin est fermé toute la journée du lundi."] * 5 + ["the small\thouse with water"]
    report = backtranslate(job, Source.of(lines), [tmp_path / "a", tmp_path / "b"])
    assert any("looks like fr" in note and "reverse model" in note for note in report.notes)
    assert (tmp_path / "b").read_text() == "the small house with water\n" and report.repaired == {"tab": 1}


def test_bad_outputs_are_dropped_by_name():
    cases = [
        ("", "Good night", "empty-output"),
        ("The shop is shut", "The shop is shut.", "copy"),
        ("de la " * 9, "The shop is shut all day on Mondays", "loop"),
        ("Ceci est une phrase bien trop longue pour ce seul mot", "Yes", "long-output"),
        ("Paris", "Paris", None),
        ("encore " * 6, "again " * 6, None),
    ]
    texts, originals, reasons = map(list, zip(*cases, strict=True))
    step._drop_bad_outputs(texts, originals, outcome := Outcome(len(cases)))
    assert [[None, *outcome.reasons][code] for code in outcome.codes] == reasons


def test_noise_drops_and_blanks_a_tenth_and_moves_words_little():
    draw, words = random.Random(1), list(map(str, range(5000)))
    result = add_noise(" ".join(words), draw).split()
    kept = [int(word) for word in result if word != "_"]
    assert len(result) == pytest.approx(4500, rel=0.03) and result.count("_") == pytest.approx(450, rel=0.15)
    assert 0 < max(abs(place - rank) for rank, place in enumerate(sorted(range(len(kept)), key=kept.__getitem__))) <= 3
    assert all(add_noise("word", draw) for _ in range(100)) and " " not in add_noise("今天下午我们去公园散步", draw)
