import json
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import mtkit

from mtkit.errors import DataError, UsageError
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.runtimes.ctranslate2 import CTranslate2Runtime
from mtkit.inference.translator import Translator
from mtkit.models.folder import ModelFolder
from mtkit.recipes.finetuning import Adaptation, finetune
from mtkit.recipes.finetuning.methods import full_finetuning_optimizer
from mtkit.streams import Source


@pytest.fixture
def asked(world, tmp_path):
    def build(name="new", settings=(), **options):
        options = {"dev": world.source("domain-dev"), "general_dev": world.source("general-dev"), "steps": 2} | options
        chosen = world.local | dict(settings)
        return Adaptation(str(world.parent), world.source("domain"), tmp_path / name, settings=chosen, **options)

    return build


def weights(folder):
    return load_file(folder / "weights" / "model.safetensors")


def log(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def translate(folder, lines):
    return Translator(folder, options=RuntimeOptions(threads=1)).translate(lines)


def changes(verdict):
    return [row.change for row in verdict.comparisons if row.metric == "bleu"]


def test_the_command_adapts_gives_a_verdict_and_leaves_the_parent_alone(world, tmp_path):
    before = {path: path.read_bytes() for path in world.parent.rglob("*") if path.is_file()}
    options = ["--dev", "domain-dev.tsv", "--general-dev", "general-dev.tsv", "--method", "plain", "--steps", 120]
    command = [
        "finetune",
        "parent",
        "domain.tsv",
        *options,
        "--set",
        "threads=1",
        "--set",
        "dropout=0",
        "-o",
        tmp_path / "new",
    ]
    table = mtkit(*command, cwd=world.folder).out
    assert "is better in the domain" in table and "On general text it is worse" in table and "general dev" in table
    again = mtkit(*command, "--json", cwd=world.folder)
    assert "already trained" in again.err and again.json == json.loads((tmp_path / "new/verdict.json").read_text())
    assert again.json["better"] and again.json["comparisons"][0]["p_value"] < 0.05
    assert (tmp_path / "new/verdict.svg").read_text().count("<polyline") == 2
    peak = ModelFolder.open(world.parent).manifest.config.learning_rate
    assert [entry["rate"] for entry in log(tmp_path / "new")[1:]] == pytest.approx(
        [peak / 5] * (len(log(tmp_path / "new")) - 1)
    )
    for owned in (
        world.parent / "metrics.jsonl",
        tmp_path / "new/verdict.json",
        tmp_path / "new/preprocessing/steps.json",
    ):
        mtkit(*command, "--report", owned, cwd=world.folder, status=2)
    assert before == {path: path.read_bytes() for path in world.parent.rglob("*") if path.is_file()}


def test_tags_let_one_model_serve_both_domains(asked, world):
    # The in-domain dev set may choose an early checkpoint that ignores the tags, so only the last one is validated.
    settings = {"learning_rate": 0.01, "patience": 0, "validate_every": 400}
    job = asked(general=world.source("general"), tags=True, steps=400, settings=settings)
    _, verdict = finetune(job)
    inside, outside = changes(verdict)
    assert verdict.method == "mixed" and inside > 40 and outside > -40  # plain fine-tuning loses about 70
    sources = [source for source, _ in world.domain[:40] if "bank" in source]
    for tag, word in ("", "rive"), ("<general-domain> ", "banque"):
        outputs = translate(job.output, [tag + source for source in sources])
        assert np.mean([word in output for output in outputs]) > 0.7 and "<" not in "".join(outputs)
    child = replace(job, model=str(job.output), output=job.output.with_name("child"), tags=False, steps=30)
    assert min(changes(finetune(child)[1])) > -30


def test_the_default_mixes_in_a_quarter_and_raises_the_learning_rate_only_once(asked, world):
    job = asked(general=world.source("general"))
    child = replace(job, model=str(job.output), output=job.output.with_name("child"))
    peak = ModelFolder.open(world.parent).manifest.config.learning_rate
    sizes = [(world.folder / f"{name}.tsv").stat().st_size for name in ("domain", "general")]
    for one in (job, child):
        report, _ = finetune(one)
        config = ModelFolder.open(one.output).manifest.config
        assert config.learning_rate == pytest.approx(0.4 * peak) and config.moving_average > 0
        seen = np.multiply(report.settings["weights"], sizes)
        assert seen[1] / seen.sum() == pytest.approx(0.25, abs=0.05)


def test_a_model_that_is_no_better_is_called_so(asked):
    job = asked(method="plain", settings={"learning_rate": 0.0001}, general_dev=None)
    job.source = Source.of([(f"żółw {number}", f"🐢 {number}") for number in range(10)])
    _, verdict = finetune(job)
    text = verdict.as_text()
    assert not verdict.better and verdict.as_json()["too_short"]
    assert "too short to tell" in text and "keep the parent" not in text and "not measured" in text
    assert [(entry["step"], entry["rate"]) for entry in log(job.output)] == [(0, 0), (1, 0.0001), (2, 0.0001)]


def test_a_run_that_stops_gaining_keeps_the_parent(asked):
    _, verdict = finetune(asked(method="plain", steps=100, settings={"learning_rate": 1e-20, "validate_every": 1}))
    assert verdict.stopped_early and not verdict.too_short and "keep the parent" in verdict.conclusion()


@pytest.fixture
def slow_model(monkeypatch):
    """A clock on which the toy model is as slow as a large one on one core. It counts the seconds by kind of work."""
    from mtkit.training import checkpoint, learner
    from mtkit.training.adapters import transformer

    spent = Counter()

    def charge(owner, name, seconds):
        real = getattr(owner, name)

        def charged(*arguments, **options):
            spent[name] += seconds(*arguments)
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, charged)

    charge(learner.Learner, "forward_backward", lambda *_: 3)
    charge(checkpoint, "save", lambda *_: 2)
    charge(transformer.TransformerAdapter, "export", lambda *_: 2)
    charge(CTranslate2Runtime, "generate", lambda _, prompts, options, *__: 0.04 * options.beam * len(prompts))
    monkeypatch.setattr(time, "monotonic", spent.total)
    return spent


@pytest.mark.parametrize("minutes", [2, 6, 20])
def test_most_of_a_time_limit_goes_to_training(asked, world, slow_model, minutes):
    job = asked(minutes=minutes, steps=None, dev=Source.of(world.general[40:540]), settings={"patience": 0})
    report, verdict = finetune(replace(job, general_dev=None))
    assert slow_model["forward_backward"] >= 0.7 * 60 * minutes and slow_model.total() <= 60 * minutes
    first = verdict.comparisons[0]
    assert first.lines < first.total_lines == 500 and f"{first.lines} of 500" in verdict.as_text()
    assert report.details["dev_score"] is not None and "a sample of" in report.notes[-1]
    again = finetune(replace(job, general_dev=None))[1]
    assert again.steps == verdict.steps and again.comparisons[0].lines > first.lines


@pytest.mark.parametrize("method", ["lora", "adapter"])
def test_an_addition_starts_as_nothing_and_changes_no_other_weight(method, asked, world):
    sources = [source for source, _ in world.domain[:20]]
    idle = asked("idle", method=method, settings={"learning_rate": 1e-20})
    finetune(idle)
    assert translate(idle.output, sources) == translate(world.parent, sources)
    # The dev score falls before it rises, so early stopping would leave the result to rounding errors.
    job = asked(method=method, steps=300, settings={"weight_decay": 0.1, "learning_rate": 0.01, "patience": 0})
    assert finetune(job)[1].better
    old, new = weights(world.parent), weights(job.output)
    changed = {name for name in new if name not in old or not np.array_equal(old[name], new[name])}
    assert changed and all({"lora": "attention", "adapter": "adapter"}[method] in name for name in changed)
    for name in changed if method == "lora" else ():
        assert np.linalg.matrix_rank(new[name] - old[name], 1e-4) <= 8
    child = replace(asked("child", method="plain", settings={"learning_rate": 1e-20}), model=str(job.output))
    assert changes(finetune(child)[1]) == [0, 0]
    assert full_finetuning_optimizer(ModelFolder.open(job.output).manifest) == full_finetuning_optimizer(
        ModelFolder.open(world.parent).manifest
    )


@pytest.mark.parametrize("method", ["auto", "lora"])
def test_a_blend_lies_between_the_parent_and_the_new_weights(method, asked, world):
    settings, name = {"validate_every": 9}, "encoder.layers.0.self_attention.output.weight"
    whole, part = (asked(f"{blend}", settings | {"blend": blend}, method=method, steps=4) for blend in (1, 0.25))
    finetune(whole), finetune(part)
    old, new, mixed = (weights(folder)[name] for folder in (world.parent, whole.output, part.output))
    np.testing.assert_allclose(mixed, 0.75 * old + 0.25 * new, atol=1e-6)


def test_combined_starts_afresh_with_the_parents_subwords_and_keeps_test_pairs_out(asked, world):
    job = asked(
        method="combined", general=world.source("general"), general_dev=None, test=Source.of(world.domain[40:50])
    )
    report, verdict = finetune(job)
    assert report.dropped["held-out"] == 20 and report.dropped["in-test"] >= 10
    assert [(row.domain, row.set) for row in verdict.comparisons[::2]] == [("in-domain", "test"), ("general", "dev")]
    assert "worse than its parent" in verdict.conclusion() or verdict.comparisons[2].change < -50
    name = "preprocessing/subwords.model"
    assert (job.output / name).read_bytes() == (world.parent / name).read_bytes()


def test_a_stopped_adaptation_ends_as_an_unbroken_one(asked):
    def stop(share, status):
        if status.startswith("step 20,"):
            raise KeyboardInterrupt

    whole, broken = (asked(name, steps=30, settings={"validate_every": 8}) for name in ("whole", "broken"))
    with pytest.raises(KeyboardInterrupt):
        finetune(broken, stop)
    assert finetune(whole)[1] == finetune(broken)[1]
    assert np.array_equal(weights(whole.output)["embeddings"], weights(broken.output)["embeddings"])


def test_what_cannot_be_done_is_refused_before_training(asked, world):
    refused = {
        "choose from auto": asked(method="magic"),
        "name them with --general": asked(method="mixed"),
        "drop --general": asked(method="lora", general=world.source("general")),
        "drop --tags": asked(tags=True),
        "subwords cannot go": asked(settings={"subwords": "spm-unigram"}),
        "drop --blend": asked(method="combined", general=world.source("general"), blend=0.5),
        "at most 1": asked(blend=2.0),
        "drop --to de": asked(languages=(None, "de")),
        "own parent": replace(asked(), output=world.parent / "child"),
    }
    for cause, job in refused.items():
        with pytest.raises(UsageError, match=cause):
            finetune(job)
        assert not job.output.exists()
    swapped = [(f"Le magasin est fermé pendant {n} jours.", f"The shop is closed for {n} days.") for n in range(9)]
    for field in ("source", "dev", "general", "general_dev", "test", "general_test"):
        with pytest.raises(DataError, match="swap its columns"):
            finetune(replace(asked(), **{field: Source.of(swapped)}))
