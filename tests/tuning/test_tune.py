import json
import os
import pickle
import random
import signal
import subprocess
import time
from dataclasses import asdict, replace

import pytest
from support import COMMAND, mtkit, write

from mtkit.errors import DataError, JobError, UsageError
from mtkit.models.config import read_settings
from mtkit.recipes.job import ResumableJob
from mtkit.recipes.training import Request
from mtkit.recipes.tuning import Space, tune
from mtkit.recipes.tuning.proposals import Proposer, default_space
from mtkit.recipes.tuning.trial import Length, Trial, TrialRunner, TrialSpec
from mtkit.streams import Source
from mtkit.streams.shipping import UNPACK_DIR, ShippedFiles
from mtkit.training.presets import resolve

pytest.importorskip("optuna")
pytest.importorskip("torch")

WORDS = [("one", "un"), ("two", "deux"), ("three", "trois"), ("four", "quatre"), ("five", "cinq"), ("six", "six")]
DRAW = random.Random(0)
ROWS = list(dict.fromkeys(tuple(DRAW.sample(WORDS, DRAW.randint(4, 5))) for _ in range(400)))
PAIRS = [tuple(map(" ".join, zip(*row, strict=True))) for row in ROWS]
SMALL = {"encoder_layers": 1, "decoder_layers": 1, "width": 32, "feed_forward": 32, "heads": 2, "batch_tokens": 256}
SMALL |= {"threads": 1, "device": "cpu", "precision": "fp32", "warmup_steps": 3, "metric": "chrf"}


def request_for(folder, **settings):
    return Request(
        ("en", "fr"), Source.of(PAIRS[20:]), folder, Source.of(PAIRS[:20]), settings=SMALL | settings, steps=12
    )


def lines(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs)


def runner_for(tmp_path, settings=None, repeats=1, **options):
    pairs = write(tmp_path / "pairs.tsv", lines(PAIRS[20:]) * repeats)
    request = Request(("en", "fr"), None, tmp_path, settings=settings or {"device": "cpu", "threads": 2}, **options)
    return TrialRunner(request, ShippedFiles(pairs), PAIRS[:20])


def test_a_poor_baseline_is_beaten_and_train_takes_the_config(tmp_path):
    space = Space({"learning_rate": [0.02, 1e20]})
    report = tune(request_for(tmp_path / "search", learning_rate=1e-6), space, trials=9)
    trials = report.details["trials"]
    assert [(trial["changes"].get("learning_rate"), trial["state"]) for trial in trials] == [
        (0.02, "complete"),
        (None, "complete"),
        (1e20, "failed"),
    ]
    assert report.details["winner"] == trials[0]["number"] and report.details["confidence"] > 0.95
    config = read_settings(tmp_path / "search" / "best.toml")
    assert config["learning_rate"] == 0.02 and config["width"] == 32 and "threads" not in config
    assert sorted(file.name for file in (tmp_path / "search").iterdir()) == ["best.toml", "ranking.txt", "trials.json"]

    again = tune(request_for(tmp_path / "search", learning_rate=1e-6), space, trials=9)
    assert again.details["trials"] == trials and again.details["winner"] == report.details["winner"]
    with pytest.raises(UsageError, match="differs in settings"):
        tune(request_for(tmp_path / "search"), space, trials=9)


def test_the_baseline_stays_unless_it_loses_the_final(tmp_path):
    request = replace(request_for(tmp_path / "search", learning_rate=0.02), steps=4)
    tune(request, Space({"max_length": [200]}), trials=2)  # changes nothing
    record = json.loads((tmp_path / "search" / "trials.json").read_text())
    assert record["verdict"]["winner"] == 0 and not record["finals"]

    record["trials"][1]["score"] += 5  # as if it had been lucky
    write(tmp_path / "search" / "trials.json", json.dumps(record))
    details = tune(request, Space({"max_length": [200]}), trials=2).details
    assert (details["challenger"], details["winner"]) == (1, 0)
    assert "max_length" not in read_settings(tmp_path / "search" / "best.toml")


def test_the_command_resumes_after_kill_9(tmp_path):
    write(tmp_path / "pairs.tsv", lines(PAIRS))
    write(tmp_path / "space.toml", "\ufefflearning_rate_factor = { low = 0.0001, high = 0.001, log = true }\r\n")
    words = ["tune", "en", "fr", "pairs.tsv", "-o", "search", "--space", "space.toml", "--trial-steps", "12"]
    words += [f"--set={name}={value}" for name, value in SMALL.items()]
    record = tmp_path / "search" / "trials.json"
    with subprocess.Popen([*COMMAND, *words, "--trials", "500"], cwd=tmp_path) as process:
        while not record.exists() and process.poll() is None:
            time.sleep(0.02)
        os.kill(process.pid, signal.SIGKILL)
    before = json.loads(record.read_text())["trials"]
    log = mtkit(*words, "--trials", len(before) + 1, cwd=tmp_path).err
    after = json.loads(record.read_text())["trials"]
    assert f"resumed after {len(before)} trials" in log and "(baseline)" in log
    assert len(after) == len(before) + 1 and all(trial in after for trial in before)
    assert sorted(file.name for file in record.parent.iterdir()) == ["best.toml", "ranking.txt", "trials.json"]


def test_a_search_in_progress_or_a_damaged_one_is_refused(tmp_path):
    with ResumableJob.open(tmp_path), pytest.raises(JobError, match="another run"):
        tune(request_for(tmp_path), trials=1)
    write(tmp_path / "trials.json", '{"format": 1, "job": {}, "length": 3}')
    with pytest.raises(DataError, match=r"trials.json is damaged.*new folder"):
        tune(request_for(tmp_path), trials=1)


def test_a_trial_far_behind_is_pruned_even_on_another_machine(tmp_path):
    token = UNPACK_DIR.set(str(tmp_path))
    runner = pickle.loads(pickle.dumps(runner_for(tmp_path, SMALL | {"validate_every": 4})))
    UNPACK_DIR.reset(token)
    (tmp_path / "pairs.tsv").unlink()
    trial = runner(TrialSpec(5, {"dropout": 0.2}, Length(None, 20), finished_curves=[[(1, 99.0), (2, 99.0)]] * 3))
    assert (trial.state, trial.steps, trial.score) == ("pruned", 8, None)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_proposals_are_new_valid_repeatable_and_climb(tmp_path, seed):
    space = Space({"heads": [2, 3, 8], "dropout": [0.1, 0.3], "layers": [2, 5], "learning_rate_factor": [0.5, 2]})
    proposer, done = Proposer(space, runner_for(tmp_path, seed=seed), Length(1, None)), []
    goal = {"heads": 8, "dropout": 0.3, "learning_rate_factor": 2.0}
    for number in range(20):
        changes = proposer.propose(number, done, [])
        assert changes == proposer.propose(number, done, []) and changes.get("heads") != 3
        assert changes not in [trial.changes for trial in done]
        done.append(Trial(number, changes, score=10 - len(changes.items() ^ goal.items())))
    assert done[0].changes == {} and max(trial.score for trial in done) >= 9


def test_the_default_space_is_what_a_trial_can_fill(tmp_path):
    runner = runner_for(tmp_path, repeats=100)
    short, left_out = default_space(runner, Length(0.5, None))
    assert "width=512" in left_out and 512 not in short.choices["width"] and short.choices["heads"] == [2, 4, 8]
    assert default_space(runner, Length(600, None))[0].choices["width"] == [128, 256, 512]
    assert "dropout" not in default_space(runner_for(tmp_path, {"dropout": 0.2}), Length(1, None))[0].choices


def test_the_default_space_has_only_settings_that_can_help(tmp_path):
    def names(**options):
        return list(default_space(runner_for(tmp_path, **options), Length(None, 1000))[0].choices)

    assert names(repeats=100)[:4] == ["recombination", "learning_rate_factor", "dropout", "vocab_size"]
    assert "recombination" not in names(repeats=1) + names(repeats=100, settings={"augmentation": 0.0})
    assert "moving_average" in names(preset="low-resource") and "moving_average" not in names()


@pytest.mark.parametrize("preset", [None, "tiny", "low-resource"])
def test_the_config_of_the_baseline_is_the_baseline(tmp_path, preset):
    runner = runner_for(tmp_path, repeats=100, preset=preset)
    config = runner.config({}, Length(1, None))
    for resources in (runner.resources(Length(minutes, None)) for minutes in (1, 600)):
        assert asdict(resolve(None, config, resources)) == asdict(resolve(preset, runner.request.settings, resources))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "empty"),
        ("drop_out = [0.1]", "did you mean dropout"),
        ("dropout = 0.1", "list of values"),
        ("dropout = [1.5]", "below 1"),
        ("dropout = { low = 0.3, high = 0.1 }", "low must be below"),
        ('metric = ["chrf"]', "cannot be searched"),
        ("dropout = [", "space.toml"),
    ],
)
def test_a_bad_space_is_refused(tmp_path, line, message):
    with pytest.raises(UsageError, match=message):
        Space.load(write(tmp_path / "space.toml", line))


def test_what_is_refused_before_any_work(tmp_path):
    with pytest.raises(UsageError, match="raise --minutes"):
        tune(replace(request_for(tmp_path / "search"), steps=None, minutes=2))
    assert not (tmp_path / "search").exists()
    write(tmp_path / "thesis.tex", "mine")
    with pytest.raises(UsageError, match="other files"):
        tune(request_for(tmp_path))
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]
