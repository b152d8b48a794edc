import json
import re
from dataclasses import replace

import pytest
from phrase.toy import pairs
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.inference.translator import Translator
from mtkit.recipes.training import Part, Request
from mtkit.recipes.unsupervised import hybrid, texts, train_unsupervised
from mtkit.recipes.unsupervised.resources import SharedResources
from mtkit.recipes.unsupervised.scoring import RoundTripScorer
from mtkit.streams import Report, Source

PAIRS = pairs(1240)
DEV, ENGLISH, FRENCH = PAIRS[:40], [pair[0] for pair in PAIRS[40::2]], [pair[1] for pair in PAIRS[41::2]]
MONO = [("en", Source.of(ENGLISH)), ("fr", Source.of(FRENCH))]


def request(path, **options):
    return Request(["en", "fr"], None, path, **{"backend": "phrase", "steps": 1, **options})


def column(report, name):
    return [row[name] for row in report.details["stages"]]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("unsupervised") / "model"
    return path, train_unsupervised(request(path), MONO)


def test_the_command_beats_word_by_word_and_only_reports_the_dev_set(trained, tmp_path):
    english, french = write(tmp_path / "a.en", "\n".join(ENGLISH)), write(tmp_path / "b.fr", "\r\n".join(FRENCH))
    dev = write(tmp_path / "dev.tsv", "".join(f"{source}\t{target}\n" for source, target in DEV))
    options = ["--mono", f"en={english}", "--mono", f"fr={french}", "--dev", dev, "--backend", "phrase", "--steps", 1]
    options += ["-o", tmp_path / "m", "--report", tmp_path / "report.json"]
    result = mtkit("train", "en", "fr", "--unsupervised", *options, stdin="never\tread\n")
    report = json.loads((tmp_path / "report.json").read_text())
    stages = report["details"]["stages"]
    assert [row["stage"] for row in stages] == ["word by word", "induced", "tuned", "refined 1"]
    assert all(row["stage"] in result.err for row in stages)
    assert report["details"]["dev_score"] > stages[0]["dev"][0] + 10
    assert report["read"] == 1200 == report["written"] + sum(report["dropped"].values())
    assert [row["score"] for row in stages] == column(trained[1], "score")


def test_the_best_stage_is_delivered_as_an_ordinary_model(trained):
    path, report = trained
    assert report.details["stage"] == max(report.details["stages"], key=lambda row: row["score"])["stage"]
    assert not (path / "work").exists() and not any(file.is_symlink() for file in path.rglob("*"))
    found = Translator(path).translate("The man sells a blue train.")
    assert re.fullmatch(r"Le \w+ \w+ un train \w+\.", found)
    assert "already trained" in " ".join(train_unsupervised(request(path), MONO).notes)
    with pytest.raises(UsageError, match="differs in data"):
        train_unsupervised(request(path), [MONO[0], ("fr", Source.of(FRENCH[1:]))])


def test_a_stopped_run_resumes_from_its_stage_and_ends_the_same(trained, tmp_path):
    statuses = []

    def stop(share, status):
        if status.startswith("refined 1: scoring"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_unsupervised(request(tmp_path / "m"), MONO, on_progress=stop)
    with pytest.raises(DataError, match="not finished"):
        Translator(tmp_path / "m")
    report = train_unsupervised(
        request(tmp_path / "m"), MONO, on_progress=lambda share, status: statuses.append(status)
    )
    assert {status.partition(":")[0] for status in statuses} == {"reading", "refined 1"}
    assert column(report, "score") == column(trained[1], "score")


def test_the_score_prefers_translating_to_copying(tmp_path):
    text = texts.read(request(tmp_path), MONO, tmp_path, Report())
    scorer, known = (
        RoundTripScorer(SharedResources(text, ["en", "fr"], tmp_path, 1)),
        dict(PAIRS + [pair[::-1] for pair in PAIRS]),
    )
    copying, right = scorer([list, list]), scorer([lambda lines: [known[line] for line in lines]] * 2)
    assert copying.round_trip == right.round_trip == pytest.approx([100, 100])
    assert copying.score < 5 and right.score > 80
    assert scorer([lambda lines: [line * 50 for line in lines], None]).score == 0


def test_real_pairs_in_either_order_teach_words_that_the_texts_lack(tmp_path):
    real = [(target.replace("train", "chameau"), source.replace("train", "donkey")) for source, target in PAIRS[40:100]]
    train_unsupervised(request(tmp_path / "m", corpora=[Part(Source.of(real), languages=("fr", "en"))]), MONO)
    found = Translator(tmp_path / "m").translate("The man sells a donkey.")
    assert "chameau" in found


def test_no_time_leaves_the_first_stage(tmp_path):
    report = train_unsupervised(request(tmp_path / "m", steps=None, minutes=0.01), MONO)
    assert column(report, "stage") == ["word by word"]


@pytest.mark.parametrize(("matching", "last"), [(0, "round 1"), (100, "student 2")])
def test_the_student_takes_over_only_once_it_matches_its_teacher(tmp_path, monkeypatch, matching, last):
    pytest.importorskip("torch")
    for name, value in {"MIN_STUDENT_SCORE": matching, "SHARES": (0.9, 0.1), "REFINEMENTS": 0}.items():
        monkeypatch.setattr(hybrid, name, value)
    small = {"encoder_layers": 1, "decoder_layers": 1, "width": 32, "feed_forward": 64, "heads": 2, "max_length": 30}
    settings = small | {"batch_tokens": 512, "threads": 1, "device": "cpu", "warmup_steps": 10}
    asked = request(tmp_path / "m", backend="native", steps=4 if matching else 100, settings=settings)
    assert column(train_unsupervised(asked, MONO), "stage")[-2:] == ["student 1", last]


@pytest.mark.parametrize(
    ("neural_scores", "kept"),
    [
        ([55], "word by word"),
        ([65], "student 1"),
        ([58, 58], "round 1"),
        ([66, 61], "round 1"),
        ([66, 55], "student 1"),
    ],
)
def test_a_student_is_kept_once_its_score_is_near_the_phrase_models(tmp_path, monkeypatch, neural_scores, kept):
    pytest.importorskip("torch")
    scores = iter([70, *neural_scores])
    scored = RoundTripScorer.__call__
    monkeypatch.setattr(RoundTripScorer, "__call__", lambda *given: scored(*given)._replace(score=next(scores)))
    monkeypatch.setattr(hybrid, "SHARES", [1] * len(neural_scores))
    monkeypatch.setattr(hybrid, "_phrase_stages", lambda *given: None)
    settings = {"encoder_layers": 1, "decoder_layers": 1, "width": 32, "feed_forward": 32, "heads": 2, "threads": 1}
    settings |= {"max_length": 30, "batch_tokens": 512, "warmup_steps": 10}
    steps = 90 if len(neural_scores) > 1 else 1  # a second stage needs translations from the first
    asked = request(tmp_path / "m", backend="native", steps=steps, settings=settings)
    assert train_unsupervised(asked, MONO).details["stage"] == kept


def test_denoising_starts_from_the_vectors_and_learns_to_translate(tmp_path):
    pytest.importorskip("torch")
    small = {"architecture": "gru", "encoder_layers": 1, "decoder_layers": 1, "width": 48, "max_length": 30}
    settings = small | {"batch_tokens": 256, "threads": 1, "device": "cpu", "warmup_steps": 10}
    asked = request(tmp_path / "m", backend="native", steps=240, settings=settings, dev=Source.of(DEV))
    report = train_unsupervised(asked, MONO, "denoise")
    assert column(report, "stage") == ["word by word", "denoising 1", "denoising 2"]
    assert column(report, "fluency")[-1][0] > column(report, "fluency")[0][0] and column(report, "dev")[-1][0] > 5


def test_a_stage_too_weak_to_teach_leaves_the_best_one(tmp_path):
    pytest.importorskip("torch")
    settings = {"encoder_layers": 1, "decoder_layers": 1, "width": 32, "feed_forward": 32, "heads": 2, "threads": 1}
    report = train_unsupervised(request(tmp_path / "m", backend="native", steps=4, settings=settings), MONO, "denoise")
    assert report.details["stage"] == "word by word" and "denoising 1" in column(report, "stage")
    assert Translator(tmp_path / "m").translate(ENGLISH[0])


def test_stages_are_not_scored_on_sentences_of_the_real_pairs(tmp_path):
    real = PAIRS[40:640]
    found = texts.read(request(tmp_path, corpora=[Part(Source.of(real))]), MONO, tmp_path, Report())
    held = {line for lines in (*found.held, *found.tuning) for line in lines}
    assert len(held) == 60 and found.real == real and not held & {side for pair in real for side in pair}


def test_what_cannot_work_is_refused_and_leaves_nothing(tmp_path):
    plain = request(tmp_path / "m")
    for words, asked, mono, method in [
        ("no method", plain, MONO, "magic"),
        ("use --backend native", plain, MONO, "denoise"),
        ("both languages", plain, MONO[:1], "hybrid"),
        ("both languages", plain, [*MONO, ("de", MONO[0][1])], "hybrid"),
        ("own synthetic", replace(plain, corpora=[Part(Source.of(DEV), tag="<bt>")]), MONO, "hybrid"),
        ("at least 100", plain, [MONO[0], ("fr", Source.of(FRENCH[:50]))], "hybrid"),
        ("give text in en", plain, [("en", MONO[1][1]), ("fr", MONO[0][1])], "hybrid"),
    ]:
        with pytest.raises((UsageError, DataError), match=words):
            train_unsupervised(asked, mono, method)
        assert not plain.output.exists()
