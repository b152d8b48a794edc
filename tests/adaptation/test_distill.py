import json
import os
import random
import shutil

import numpy as np
import pytest
from chat_server import chat_server
from support import ROOT, mtkit, write

import mtkit as api
from mtkit.errors import DataError, UsageError
from mtkit.inference.translator import Translator
from mtkit.recipes.distillation import Distillation, budget, distill, teacher
from mtkit.recipes.distillation.recombination import recombined
from mtkit.recipes.distillation.student import quantize, student_settings
from mtkit.streams import Source

STORED = ROOT / "tests/format-1"


class Stopped(Exception):
    pass


def brief(world, output, lines, **changes):
    """A job of one step, whose student is too poor to matter."""
    settings = world.settings | {"max_length": 30}
    asked = {"teacher": str(world.parent), "steps": 1, "settings": settings} | changes
    return Distillation(source=Source.of(lines), output=output, **asked)


def sources(world, count):
    return [source for source, _ in world.general[40 : 40 + count]]


def pairs_when_training_begins(asked):
    """Stop the job there, and return what the student would learn from."""

    def stop(share, status):
        if status.startswith("student"):
            raise Stopped

    with pytest.raises(Stopped):
        distill(asked, stop)
    return dict(Source(asked.output / "work/input-checked.tsv", columns=2).records())


@pytest.fixture
def searched(monkeypatch):
    """Every line that a model named "parent" has translated."""
    lines, search = [], Translator.search

    def recorded(self, texts, *arguments, **keywords):
        if self.name == "parent":
            lines.extend(texts)
        return search(self, texts, *arguments, **keywords)

    monkeypatch.setattr(Translator, "search", recorded)
    return lines


@pytest.fixture(scope="module")
def student(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("distilled")
    lines = [*sources(world, 660), *sources(world, 3), world.general[0][0], "", "12 34", "water " * 300]
    settings = [f"--set={name}={value}" for name, value in world.settings.items()]
    options = ["--dev", world.folder / "general-dev.tsv", "--steps", 400, "--report", "report.json", *settings]
    done = mtkit("distill", world.parent, "-o", "student", *options, stdin="\n".join(lines) + "\n", cwd=folder)
    write(folder / "table", done.out)
    return folder / "student"


def test_the_student_learns_and_every_line_is_accounted_for(student):
    report = json.loads((student.parent / "report.json").read_text())
    verdict = report["details"]["verdict"]
    assert report["read"] == 667 == report["written"] + sum(report["dropped"].values())
    expected = {"duplicate": 3, "in-dev": 1, "empty": 1, "no-letters": 1, "too-long": 1}
    assert expected.items() <= report["dropped"].items()
    bleu, chrf = verdict["comparisons"]
    assert bleu["teacher"] > 70 and bleu["student"] > 60 and 0 < bleu["p_value"] <= 1 and chrf["metric"] == "chrf"
    assert verdict == json.loads((student / "verdict.json").read_text()) and verdict["lines"] == 40
    assert verdict["text"]["recombined"] > 1000
    assert verdict["student"]["megabytes"] < verdict["teacher"]["megabytes"]
    table = (student.parent / "table").read_text()
    assert f"{bleu['student']:.1f}" in table and "lines a second" in table and verdict["conclusion"] in table


def test_the_folder_is_small_and_holds_no_text(student, world):
    assert not (student / "work").exists()
    for file, share in ("ctranslate2/model.bin", 0.4), ("weights/model.safetensors", 0.55):
        assert (student / file).stat().st_size < share * (world.parent / file).stat().st_size


def test_a_model_folder_has_its_own_default_beam(student, world, tmp_path):
    manifest = json.loads((student / "model.json").read_text())
    assert manifest["beam"] == json.loads((student / "verdict.json").read_text())["student"]["beam"]
    write(shutil.copytree(student, tmp_path / "moved") / "model.json", json.dumps(manifest | {"beam": 1}))
    assert api.load(tmp_path / "moved").default_beam == 1 and api.load(world.parent).default_beam == 4
    for options, beam in ([], 1), (["--beam", 4], 4):
        mtkit("translate", "moved", "--report", "report.json", *options, stdin="the house\n", cwd=tmp_path)
        assert json.loads((tmp_path / "report.json").read_text())["settings"]["beam"] == beam


def test_a_student_can_be_fine_tuned(student, world, tmp_path):
    dev = world.general[:40]
    settings = world.local | {"learning_rate": 1e-6}
    child = api.finetune(student, world.general[40:], dev=dev, output=tmp_path / "child", steps=1, settings=settings)
    assert child.verdict.comparisons[0].new > 60


def test_quantizing_gives_what_ctranslate2_gives_on_loading(world, tmp_path):
    import ctranslate2

    copy = shutil.copytree(world.parent / "ctranslate2", tmp_path / "copy")
    quantize(copy / "model.bin")
    tokenizer = api.load(world.parent).decoder.tokenizer
    pieces = [tokenizer.pieces([pair[side] for pair in world.domain[:20]], side) for side in (0, 1)]

    def scores(folder, precision):
        model = ctranslate2.Translator(str(folder), compute_type=precision, intra_threads=1)
        return np.concatenate([result.log_probs for result in model.score_batch(*pieces)])

    original = world.parent / "ctranslate2"
    assert np.abs(scores(copy, "int8") - scores(original, "int8")).mean() < 0.01
    assert np.abs(scores(copy, "float32") - scores(original, "float32")).mean() < 0.1


def test_a_job_that_is_stopped_everywhere_translates_each_line_once(world, tmp_path, searched, monkeypatch):
    monkeypatch.setattr(teacher, "MAX_BLOCK", 20)
    asked, stops = brief(world, tmp_path / "student", sources(world, 60), minutes=60), set()

    def stop_once(share, status):
        if status.startswith(("teacher", "student: step", "comparing")) and status not in stops:
            stops.add(status)
            raise Stopped

    while True:
        try:
            report, verdict = distill(asked, stop_once)
            break
        except Stopped:
            with pytest.raises(DataError, match="has not finished"):
                api.load(asked.output)
    assert len(stops) > 6 and verdict.text.recombined > 0 and report.dropped["held-out"] == 2
    assert len(searched) > 60 and set(sources(world, 60)) <= set(searched)
    assert len(set(searched[2:])) == len(searched[2:])  # after the dev set, which a recombined sentence may repeat
    assert verdict.against == "teacher" and verdict.comparisons[0].p_value is None
    assert "how closely the student copies" in verdict.as_text()
    searched.clear()
    assert distill(asked)[1] == verdict and not searched
    with pytest.raises(UsageError, match="differs in budget"):
        distill(brief(world, asked.output, sources(world, 60)))


def test_other_settings_keep_the_translations_and_other_text_is_refused(world, tmp_path, searched):
    pairs_when_training_begins(brief(world, tmp_path / "student", sources(world, 30)))
    with pytest.raises(UsageError, match="differs in data"):
        distill(brief(world, tmp_path / "student", sources(world, 31)))
    settings = world.settings | {"max_length": 30, "width": 16}
    result = api.distill(world.parent, sources(world, 30), output=tmp_path / "student", steps=1, settings=settings)
    assert len(searched) == 30 and result.report.settings["width"] == 16 and result.verdict.text.recombined == 0


def test_a_teacher_without_time_takes_a_random_sample(world, tmp_path):
    lines = sorted(sources(world, 600))
    report, verdict = distill(brief(world, tmp_path / "student", lines, minutes=1e-6))
    assert verdict.text.translated == 16 and report.dropped["not-sampled"] == 600 - 18 - 16
    assert (verdict.lines, verdict.total_lines) == (16, 18) and any("random sample" in note for note in report.notes)
    sample = pairs_when_training_begins(brief(world, tmp_path / "again", lines, minutes=1e-6))
    assert 150 < np.mean([lines.index(source) for source in sample]) < 450


def test_references_choose_among_the_n_best(world, tmp_path):
    lines = sources(world, 40)
    found = api.load(world.parent, threads=1).search(lines, teacher.SearchOptions(nbest=4))
    second_best = {line: nbest[1].text for line, nbest in zip(lines, found, strict=True)}
    chosen = pairs_when_training_begins(brief(world, tmp_path / "student", list(second_best.items())))
    assert len(chosen.items() & second_best.items()) > 25


@pytest.mark.parametrize(("name", "target", "word"), [("phrase", None, "trois"), ("multilingual", "de", "drei")])
def test_other_teachers(world, tmp_path, name, target, word):
    lines = [source for source, _ in Source(STORED / "train.tsv").records()][:40]
    asked = brief(world, tmp_path / "student", lines, teacher=str(STORED / name), languages=(None, target))
    assert word in " ".join(pairs_when_training_begins(asked).values())
    assert json.loads((asked.output / "model.json").read_text())["languages"] == ["en", target or "fr"]


def test_a_teacher_on_a_server_and_its_bad_outputs(world, tmp_path, monkeypatch):
    monkeypatch.setenv("MTKIT_CACHE", os.fspath(tmp_path / "cache"))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    answers = dict(world.general[:30]) | {
        "We have some small houses": "",
        "The shop is closed this morning": "The shop is closed this morning",
    }
    asked = []

    def respond(request):
        asked.append(max((source for source in answers if source in request.prompt), key=len))
        return answers[asked[-1]]

    with chat_server() as server:
        server.respond = respond
        result = api.distill(
            "openai:toy",
            list(answers),
            output=tmp_path / "student",
            dev=world.general[:3],
            source="en",
            target="fr",
            minutes=60,
            steps=1,
            settings=world.settings | {"max_length": 30},
            base_url=server.url,
            concurrency=2,
        )
    assert result.report.dropped == {"in-dev": 3, "empty": 1, "copy": 1} and set(asked) == set(answers)
    verdict = result.verdict
    assert verdict.comparisons[0].teacher == pytest.approx(100) and verdict.teacher.megabytes is None
    assert verdict.text.recombined == 0


FRENCH = [f"Le magasin de notre {place} est fermé depuis ce matin." for place in ("rue", "ville", "quartier")]


@pytest.mark.parametrize(
    ("lines", "changes", "message"),
    [
        (FRENCH, {}, "looks like fr"),
        (["", "12"], {}, "no line for the teacher"),
        (["the small house"], {}, "no line for the teacher"),
        (FRENCH, {"settings": {"architecture": "lstm"}}, "ordinary Transformer"),
        (FRENCH, {"settings": {"width": 30}}, "multiple of"),
        (FRENCH, {"preset": "huge"}, "no preset"),
        (FRENCH, {"languages": (None, "de")}, "translates only"),
    ],
)
def test_bad_jobs_are_refused_before_the_teacher_works(world, tmp_path, searched, lines, changes, message):
    with pytest.raises((DataError, UsageError), match=message):
        distill(brief(world, tmp_path / "student", lines, **changes))
    assert not searched and not (tmp_path / "student").exists()


def test_a_slower_teacher_gets_more_time_and_a_smaller_beam():
    plans = [
        budget.plan_teacher(seconds=2700, elapsed=0, source_bytes=1_800_000, bytes_per_second=speed, beam=4, threads=2)
        for speed in (50_000, 3500, 700, 10)
    ]
    assert [plan.beam for plan in plans] == [4, 4, 3, 1]
    assert [round(plan.input_until / 2700, 1) for plan in plans] == [0.3, 0.5, 0.8, 0.8]
    assert plans[0].recombined_until < 0.1 * 2700


def test_the_student_is_deep_in_its_encoder_unless_the_user_says_otherwise():
    assert student_settings(10**7, None, {"width": 64}).items() >= {"width": 64, "decoder_layers": 2}.items()
    assert (
        student_settings(10**9, None, {})
        == student_settings(1, "base", {})
        == {"encoder_layers": 6, "decoder_layers": 2, "recombination": 0.0, "lowercase": False}
    )


def test_recombined_sentences_are_new_and_have_only_known_word_pairs():
    def word_pairs(lines):
        return {pair for words in map(str.split, lines) for pair in zip(["", *words], [*words, ""], strict=True)}

    draw = random.Random(1)
    lines = [" ".join(f"w{draw.randrange(40)}" for _ in range(draw.randint(1, 9))) for _ in range(200)]
    new = list(recombined(lines, 3, seed=1))
    assert 200 < len(new) == len(set(new)) <= 600 and not set(new) & set(lines)
    assert word_pairs(new) <= word_pairs(lines) and new == list(recombined(lines, 3, seed=1))
