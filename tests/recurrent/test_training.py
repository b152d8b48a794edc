"""Recurrent models through the commands and the Python API."""

import subprocess
import sys
from dataclasses import asdict

import pytest
from support import ROOT, mtkit

from mtkit.backends import get_backend
from mtkit.errors import UsageError
from mtkit.inference.options import SearchOptions
from mtkit.inference.translator import Translator
from mtkit.models.config import Settings, read_settings
from mtkit.recipes.finetuning import Adaptation, finetune
from mtkit.simultaneous.model import load_model
from mtkit.streams import Source
from mtkit.training.hardware import Hardware
from mtkit.training.presets import PRESETS, Resources, resolve

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from mtkit.cli import main; main()"


def resources(backend="native"):
    return Resources(4e6, 1000, None, Hardware(False, True, 2), get_backend(backend).capabilities)


@pytest.fixture(scope="module")
def model(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lstm") / "model"
    fit(folder, 150)
    return folder


def test_a_model_learns_and_translates_without_torch(model, numbers):
    sources, targets = zip(*numbers[:20], strict=True)
    command = [sys.executable, "-c", WITHOUT_TORCH, "translate", model]
    done = subprocess.run(command, input="\n".join(["", *sources]), capture_output=True, text=True, check=True)
    empty, *lines = done.stdout.splitlines()
    assert empty == "" and sum(ours == right for ours, right in zip(lines, targets, strict=True)) >= 18


def test_batches_do_not_change_the_translations(model, numbers):
    sources = [source for source, _ in numbers[:12]]
    found = [Translator(model).search(sources, SearchOptions(nbest=2, batch_size=size)) for size in (1, None)]
    alone, together = ([one.text for line in lines for one in line] for lines in found)
    assert alone == together and len(alone) == 24


def test_backtranslate_runs_it(model, numbers):
    source, target = numbers[30]
    assert mtkit("backtranslate", model, stdin=f"{source}\n").lines[0].endswith(f"{target}\t{source}")


def test_finetuning_starts_from_the_parent(model, numbers, tmp_path):
    source, dev = Source.of(numbers[20:200]), Source.of(numbers[:20])
    finetune(Adaptation(str(model), source, tmp_path / "child", dev=dev, steps=2))
    assert Translator(tmp_path / "child").translate(numbers[30][0]) == numbers[30][1]
    with pytest.raises(UsageError, match="for Transformers"):
        finetune(Adaptation(str(model), source, tmp_path / "lora", dev=dev, steps=2, method="lora"))


def test_simultaneous_translation_is_refused(model):
    with pytest.raises(UsageError, match="is not a Transformer"):
        load_model(Translator(model))


def test_a_precision_that_the_runtime_lacks_is_refused(model):
    assert "only in float32" in mtkit("translate", model, "--precision", "int8", stdin="one\n", status=2).err


@pytest.mark.parametrize("optimizer", ["muon", "rmsprop"])
def test_a_resumed_run_ends_as_an_unbroken_one(fit, optimizer, tmp_path):
    settings = {"architecture": "gru", "optimizer": optimizer, "input_feeding": True, "schedule": "constant"}
    for name, steps in ("whole", 6), ("parts", 3), ("parts", 6):
        fit(tmp_path / name, steps, settings)
    whole, parts = ((tmp_path / name / "weights" / "model.safetensors").read_bytes() for name in ("whole", "parts"))
    assert whole == parts


def test_one_model_writes_both_languages_and_back_translates_online(fit, numbers, tmp_path):
    settings = {"architecture": "gru", "language_embeddings": True, "online_backtranslation": 0.1}
    fit(tmp_path / "model", 200, settings, bidirectional=True)
    english, french = zip(*numbers[:20], strict=True)
    found = Translator(tmp_path / "model", "fr", "en").translate(french)
    assert sum(line == right for line, right in zip(found, english, strict=True)) >= 14


@pytest.mark.parametrize(
    ("settings", "backend", "message"),
    [
        ({}, "fairseq", "lacks recurrent; use --backend native or opennmt"),
        ({"optimizer": "rmsprop"}, "opennmt", "lacks rmsprop"),
        ({"simultaneous": True}, "native", "needs a Transformer"),
        ({"width": 33}, "native", "even width"),
        ({"architecture": "transformer", "attention": False}, "native", "attention is a setting of recurrent models"),
        ({"freeze_embeddings": True}, "native", "add --embeddings"),
    ],
)
def test_what_cannot_be_done_is_refused(fit, settings, backend, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        fit(tmp_path / "model", 1, settings, backend=backend)
    assert not (tmp_path / "model" / "model.json").exists()


@pytest.mark.parametrize("preset", [None, *PRESETS])
@pytest.mark.parametrize("backend", ["native", "opennmt"])
def test_presets_give_shallow_stacks_that_a_child_keeps(preset, backend):
    parent = resolve(preset, {"architecture": "gru"}, resources(backend))
    assert parent.encoder_layers == parent.decoder_layers <= 4 and parent.width >= 256 and parent.clip_norm
    assert parent.required_capabilities() <= get_backend(backend).capabilities
    child = resolve(preset, {}, resources(backend), parent, child=True)
    assert (child.architecture, child.width, child.embedding_size) == ("gru", parent.width, parent.embedding_size)
    with pytest.raises(UsageError, match="architecture cannot go from gru to lstm"):
        resolve(None, {"architecture": "lstm"}, resources(backend), parent, child=True)


@pytest.mark.parametrize("config", sorted((ROOT / "examples").glob("*.toml")), ids=lambda path: path.stem)
def test_each_published_system_resolves_to_its_own_sizes_and_optimiser(config):
    chosen = read_settings(config)
    settings = resolve(None, chosen, resources())
    assert chosen.items() <= asdict(settings).items() and settings.optimizer != Settings.optimizer
    assert {"encoder_layers", "decoder_layers", "width", "vocab_size", "learning_rate", "dropout"} <= chosen.keys()
    assert f"--config examples/{config.name}" in config.read_text(encoding="utf-8")
