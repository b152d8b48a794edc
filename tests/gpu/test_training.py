"""Every recipe on a GPU, through the real command.

With MTKIT_TEST_DEVICE=cpu, the same jobs run on packed rows on the CPU. That checks these tests, but no CUDA code.
"""

import json
import os
import random
import signal
import subprocess
import time

import pytest
from support import COMMAND, mtkit, write

torch = pytest.importorskip("torch")

DEVICE = os.environ.get("MTKIT_TEST_DEVICE", "cuda")
pytestmark = pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a GPU")
cuda_only = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")

WORDS = {
    "en": ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"],
    "fr": ["un", "deux", "trois", "quatre", "cinq", "six", "sept", "huit", "neuf", "dix"],
}
SIZE = {"encoder_layers": 1, "decoder_layers": 1, "width": 64, "feed_forward": 64, "heads": 2, "batch_tokens": 512}
# On a CPU, the threads of one pass wait for each other when the machine is busy.
ROWS = {"device": DEVICE, "batching": "rows"} | ({"threads": 1} if DEVICE == "cpu" else {})


def options(**settings):
    return [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("gpu"), random.Random(0)
    rows = list(dict.fromkeys(tuple(draw.sample(range(10), draw.randint(3, 7))) for _ in range(2000)))
    pairs = [[" ".join(WORDS[language][n] for n in row) for language in WORDS] for row in rows]
    for name, part in {"dev": pairs[:50], "train": pairs[50:1200]}.items():
        write(folder / f"{name}.tsv", "".join(f"{source}\t{target}\n" for source, target in part))
    for side, language in enumerate(WORDS):
        write(folder / f"mono.{language}", "".join(f"{pair[side]}\n" for pair in pairs[1200 + side :: 2]))
    return folder


def training(data, model, steps=250, **settings):
    files = data / "train.tsv", "--dev", data / "dev.tsv", "-o", model
    return ["train", "en", "fr", *files, "--steps", steps, *options(**SIZE | ROWS | settings)]


def result(model):
    return json.loads((model / "model.json").read_text())["result"]


def last_losses(model):
    losses = [json.loads(line)["loss"] for line in (model / "metrics.jsonl").read_text().splitlines()]
    return [loss for loss in losses if loss]


def assert_translates(model):
    assert result(model).get("device", "cpu") == DEVICE
    assert result(model)["dev_score"] > 60
    assert len(mtkit("translate", model, "--device", DEVICE, stdin="one two three\n\nten nine\n").lines) == 3


@pytest.fixture(scope="module")
def parent(data):
    mtkit(*training(data, data / "parent"))
    return data / "parent"


def test_the_default_recipe(parent):
    assert_translates(parent)


@pytest.mark.parametrize(
    "settings",
    [
        {"compile": "always", "dropout": 0.1},
        {"batching": "length"},
        {"optimizer": "adam", "positions": "sinusoidal", "accumulate": 2, "clip_norm": 1, "moving_average": 0.1},
        {"architecture": "lstm", "batching": "auto"},
        {"simultaneous": True},
        pytest.param({"precision": "fp16"}, marks=cuda_only),
    ],
    ids=str,
)
def test_each_kind_of_model(settings, data, tmp_path):
    mtkit(*training(data, tmp_path / "model", steps=500, **settings))
    assert_translates(tmp_path / "model")


def test_online_back_translation(data, tmp_path):
    mtkit(*training(data, tmp_path / "model", steps=500), "--bidirectional", "--online-backtranslation")
    assert_translates(tmp_path / "model")


def test_rounds_of_back_translation(data, tmp_path):
    mtkit(*training(data, tmp_path / "model"), "--mono", f"fr={data / 'mono.fr'}")
    assert_translates(tmp_path / "model")


def test_unsupervised_training(data, tmp_path):
    mono = [word for language in WORDS for word in ("--mono", f"{language}={data / f'mono.{language}'}")]
    settings = options(**SIZE | ROWS)
    mtkit("train", "en", "fr", "--unsupervised", "--method", "denoise", *mono, "--steps", 60, *settings, "-o", tmp_path)
    assert len(mtkit("translate", tmp_path, "--device", DEVICE, stdin="one two three\n").lines) == 1


@pytest.mark.parametrize("method", ["plain", "lora", "adapter"])
def test_fine_tuning(method, parent, data, tmp_path):
    files = data / "train.tsv", "--dev", data / "dev.tsv", "-o", tmp_path / "model"
    mtkit("finetune", parent, *files, "--method", method, "--steps", 20, *options(**ROWS))
    assert_translates(tmp_path / "model")


@cuda_only
def test_fine_tuning_a_pretrained_model(data, tmp_path):
    files = data / "train.tsv", "--dev", data / "dev.tsv", "-o", tmp_path / "model"
    mtkit("finetune", "hf:google-t5/t5-small", *files, "--from", "en", "--to", "fr", "--steps", 200)
    assert_translates(tmp_path / "model")


def test_distillation(parent, data, tmp_path):
    sources = write(tmp_path / "sources", mtkit("convert", data / "train.tsv", "-q").out)
    mtkit("distill", parent, sources, "-o", tmp_path / "model", "--steps", 250, *options(**SIZE | ROWS))
    assert_translates(tmp_path / "model")


def test_tuning(data, tmp_path):
    files = data / "train.tsv", "--dev", data / "dev.tsv", "-o", tmp_path / "search"
    mtkit("tune", "en", "fr", *files, "--trials", 2, "--steps", 30, *options(**SIZE | ROWS))
    assert (tmp_path / "search/best.toml").is_file()


def test_a_stopped_job_resumes(data, tmp_path):
    """Not bit for bit: a GPU adds gradients in no fixed order."""
    stopped, whole = (training(data, tmp_path / name, steps=1500, dropout=0.1) for name in ("stopped", "whole"))
    with subprocess.Popen([*COMMAND, *map(str, stopped), "-q"]) as process:
        while not (tmp_path / "stopped/work/native/record.json").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert "resumed after" in mtkit(*stopped).err
    mtkit(*whole)
    assert_translates(tmp_path / "stopped")
    assert last_losses(tmp_path / "stopped")[-1] == pytest.approx(last_losses(tmp_path / "whole")[-1], abs=0.03)


@cuda_only
def test_fp16_recovers_from_a_loss_scale_that_overflows():
    from functools import partial

    import numpy as np

    from mtkit.models.config import Settings
    from mtkit.models.networks.shapes import RowShape
    from mtkit.models.networks.transformer import Transformer
    from mtkit.training.learner import Learner

    settings, lengths = Settings(**SIZE, device="cuda", precision="fp16"), np.full((16, 2), 7)
    pairs = np.random.default_rng(0).integers(4, 50, lengths.sum()), lengths
    with Learner(settings, partial(Transformer, settings, 50), 1, 1, RowShape(4, 128, 128)) as learner:
        learner.optimizer.loss_scale.fill_(2.0**40)
        losses = []
        for step in range(1, 100):
            losses.append(learner.forward_backward([pairs], step)[0])
            learner.update(step, 0.01)
        assert learner.optimizer.loss_scale < 2**30 and losses[-1] < 0.5 * losses[0]
        torch.cuda.set_sync_debug_mode("error")
        try:
            learner.forward_backward([pairs], 100)
            learner.update(100, 0.01)
        finally:
            torch.cuda.set_sync_debug_mode("default")
