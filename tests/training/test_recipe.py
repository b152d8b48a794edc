"""Whole jobs through the Python interface."""

import json
import re
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from mtkit.errors import DataError, JobError, UsageError
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.recipes.training import Request, data, dry_run, train
from mtkit.streams import Source
from mtkit.training.validation import Validator


def weights(request):
    return (request.output / "weights" / "model.safetensors").read_bytes()


def log(request):
    return [json.loads(line) for line in (request.output / "metrics.jsonl").read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def translate(folder, lines):
    return Translator(folder, options=RuntimeOptions(threads=1)).translate(lines)


def stop_at(step):
    def on_progress(share, status):
        if status.startswith(f"step {step},"):
            raise KeyboardInterrupt

    return on_progress


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"optimizer": "adam", "schedule": "inverse-sqrt", "learning_rate": 0.01, "warmup_steps": 30}
        | {"positions": "sinusoidal", "norm": "post", "activation": "gelu", "precision": "fp32", "metric": "chrf"},
    ],
)
def test_a_model_learns_to_translate(settings, request_for, pairs):
    request = request_for(steps=600, settings=settings | {"dropout": 0.0})
    assert train(request).details["dev_score"] > 90
    shutil.rmtree(request.output / "work")
    moved = request.output.rename(request.output.with_name("moved elsewhere"))
    sources, targets = zip(*pairs[:20], strict=True)
    assert sum(map(str.__eq__, translate(moved, sources), targets)) >= 15


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"threads": 2, "batch_tokens": 1024, "accumulate": 2, "moving_average": 0.1, "average_checkpoints": 3},
        {"subword_dropout": 0.1, "attention_dropout": 0.1, "optimizer": "adam"},
    ],
)
def test_a_stopped_job_ends_exactly_as_an_unbroken_one(settings, request_for):
    settings = settings | {"validate_every": 8, "warmup_steps": 22}
    whole, broken = (request_for(name, steps=40, settings=settings) for name in ("whole", "broken"))
    train(whole)
    with pytest.raises(KeyboardInterrupt):
        train(broken, stop_at(20))
    with pytest.raises(DataError, match="not finished"):
        translate(broken.output, ["one"])
    assert "resumed" in train(broken).notes[0]
    assert weights(whole) == weights(broken)
    assert [(e["step"], e["rate"], e["dev_score"]) for e in log(whole)] == [
        (e["step"], e["rate"], e["dev_score"]) for e in log(broken)
    ]


def test_twenty_steps_and_then_twenty_more_equal_forty(request_for):
    whole, halves = request_for("whole", steps=40), request_for("halves", steps=20)
    train(whole), train(halves)
    assert weights(whole) != weights(halves)
    train(replace(halves, steps=40))
    assert weights(whole) == weights(halves)


def test_a_finished_model_is_left_alone(request_for, pairs):
    request = request_for(steps=3)
    train(request)
    before = contents(request.output)
    assert "already trained" in train(request).notes[0]
    others = {
        "data": request_for(data=pairs[21:]),
        "seed": request_for(seed=2),
        "settings": request_for(settings={"dropout": 0.2}),
        "languages": request_for(languages=("en", "fr-CA")),
        "can only grow": request_for(steps=2),
    }
    for cause, other in others.items():
        with pytest.raises(UsageError, match=cause):
            train(other)
    assert contents(request.output) == before
    shutil.rmtree(request.output / "work")
    with pytest.raises(UsageError, match="--parent"):
        train(request_for(steps=4))


def test_a_resumed_job_has_only_the_time_that_was_left(request_for):
    request = request_for(steps=None, minutes=10, settings={"validate_every": 5})
    with pytest.raises(KeyboardInterrupt):
        train(request, stop_at(9))
    entries = log(request)
    entries[-1]["seconds"] = 594
    (request.output / "metrics.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries) + '{"st')
    assert 594 < train(request).details["seconds"] < 660


def test_divergence_stops_the_run_and_spares_the_checkpoint(request_for):
    request = request_for(steps=50, settings={"learning_rate": 1e4, "warmup_steps": 10**5, "validate_every": 1})
    with pytest.raises(JobError, match=r"diverged at step \d+.*learning_rate.*checkpoint is intact") as caught:
        train(request)
    assert log(request)[-1]["step"] == int(re.findall(r"step (\d+)", str(caught.value))[0]) - 1
    saved = load_file(request.output / "work/native/checkpoints" / f"step-{log(request)[-1]['step']}.safetensors")
    assert all(np.isfinite(tensor).all() for tensor in saved.values())
    with pytest.raises(JobError, match=r"step 1 \(loss (nan|[\d.]+)\)"):
        train(request_for("wild", steps=50, settings={"learning_rate": 1e30}))


def test_patience_ends_a_run_that_gains_nothing(request_for):
    request = request_for(steps=500, settings={"learning_rate": 1e-12, "validate_every": 2, "patience": 3})
    assert train(request).details["steps"] == 8
    notes = train(replace(request, steps=600)).notes
    assert "would continue" not in notes[0] and "stopped early" in notes[-1]


def test_averages_are_of_the_right_weights(request_for, monkeypatch):
    def final(name, steps, **settings):
        request = request_for(name, steps=steps, settings={"warmup_steps": 10, **settings})
        train(request)
        return load_file(request.output / "weights" / "model.safetensors")["embeddings"]

    first, second, third = (final(f"plain{steps}", steps) for steps in (1, 2, 3))
    # The dev scores of steps 1, 2 and 3, and then of the average, decide what is delivered.
    cases = {(1, 2, 3, 4): (second + third) / 2, (1, 2, 3, 3): third, (5, 2, 3, 4): first}
    for number, (scores, expected) in enumerate(cases.items()):
        with monkeypatch.context() as patch:
            patch.setattr(Validator, "score", lambda *_, left=list(scores): (left.pop(0), None))
            delivered = final(f"mean{number}", 3, validate_every=1, average_checkpoints=2)
        np.testing.assert_allclose(delivered, expected, atol=1e-7)
    moving = final("moving1", 1, moving_average=0.9)
    assert not np.array_equal(moving, first)
    np.testing.assert_allclose(final("moving2", 2, moving_average=0.9), 0.1 * moving + 0.9 * second, atol=1e-6)


def test_a_child_starts_from_its_parent_with_its_own_schedule(request_for):
    parent = request_for("parent", steps=60)
    train(parent)
    settings = {"learning_rate": 0.0001, "warmup_steps": 0, "schedule": "constant"}
    child = request_for("child", parent=parent.output, settings=settings)
    train(replace(child, source=Source.of([("one żółw", "un 🐢"), ("two", "deux")])))
    assert [(entry["step"], entry["rate"]) for entry in log(child)] == [(0, 0), (1, 0.0001), (2, 0.0001)]
    old, new = (load_file(r.output / "weights" / "model.safetensors")["embeddings"] for r in (parent, child))
    assert 0 < abs(old - new).max() < 0.001
    assert list(contents(parent.output / "preprocessing").values()) == list(
        contents(child.output / "preprocessing").values()
    )
    refused = {
        "vocab_size": request_for("other", parent=parent.output, settings={"vocab_size": 999}),
        "own parent": request_for("parent", parent=parent.output),
    }
    for cause, request in refused.items():
        with pytest.raises(UsageError, match=cause):
            train(request)
    assert not (parent.output.parent / "other").exists()


@pytest.mark.parametrize(
    "settings", [{"subwords": "bpe", "tokenize": True, "truecase": True}, {"subwords": "spm-unigram"}]
)
def test_other_preprocessing_travels_with_the_model(settings, request_for):
    request = request_for(settings=settings)
    train(request)
    assert json.loads((request.output / "preprocessing" / "steps.json").read_text()).items() >= settings.items()
    assert len(translate(request.output, ["One, two.", ""])) == 2


def test_validation_tokenises_chinese_by_character(request_for, pairs):
    digits = dict(
        zip(sorted({word for _, text in pairs for word in text.split()}), "一二三四五六七八九十", strict=True)
    )
    chinese = [(source, "".join(map(digits.get, target.split()))) for source, target in pairs]
    settings = {"vocab_size": 80, "dropout": 0.0}
    request = request_for(data=chinese[20:], dev=chinese[:20], languages=("en", "zh"), steps=200, settings=settings)
    assert train(request).details["dev_score"] > 20  # as single words, the lines would score 0


def test_a_job_that_fails_on_its_data_leaves_the_folder_free(request_for):
    request = request_for(settings={"max_length": 1})
    with pytest.raises(DataError, match="max_length"):
        train(request)
    assert not request.output.exists()


def test_a_dry_run_prints_a_config_and_makes_nothing(request_for, tmp_path):
    plan = dry_run(request_for())
    assert tomllib.loads(plan)["width"] == 32 and "580 pairs" in plan
    assert not list(tmp_path.iterdir())


def test_held_out_pairs_leave_the_training_data_with_their_copies(pairs, tmp_path):
    def split(seed, rows):
        found = data.read(Request(("en", "fr"), Source.of(rows), tmp_path, seed=seed), tmp_path, print)
        return found.dev, list(found.pairs.records()), found.report

    dev, kept, report = split(1, pairs * 2)
    assert len(set(dev)) == 36 and kept == [pair for pair in pairs * 2 if pair not in dev]
    assert report.dropped == {"held-out": 36, "in-dev": 36} and report.written == len(kept)
    assert split(1, pairs[::-1] * 2)[0] == dev != split(2, pairs * 2)[0]


def test_a_dev_pair_is_found_in_a_cleaned_corpus(tmp_path):
    source, dev = Source.of([("Salt & oil", "Sel, l'huile"), ("Tea", "Thé")]), [("Salt &amp;  oil", "Sel, l' huile")]
    assert data.read(Request(("en", "fr"), source, tmp_path, Source.of(dev)), tmp_path, print).report.dropped == {
        "in-dev": 1
    }


def test_a_stored_format_1_model_still_translates_and_has_children(request_for):
    stored = Path(__file__).parents[1] / "format-1/early-transformer"
    assert translate(stored, ["seven two nine", "ten one four five"]) == ["sept deux neuf", "dix un quatre cinq"]
    child = request_for(parent=stored)
    assert train(replace(child, settings={"threads": 1})).details["dev_score"] > 80
