"""What release 0.1.0 stored still opens: models translate as before and fine-tune, and stopped jobs resume."""

import json
import shutil

import pytest
from support import ROOT, mtkit

STORED = ROOT / "tests/format-1"
TRAIN = ["train", "en", "fr", "train.tsv", "--dev", "dev.tsv", "--config", "small.toml"]
FINETUNE = ["finetune", "transformer", "train.tsv", "--dev", "dev.tsv", "--set", "threads=1", "--set", "patience=0"]
UNSUPERVISED = ["train", "en", "fr", "--unsupervised", "--mono", "en=text.en", "--mono", "fr=text.fr"]
STOPPED = {
    "unfinished": [*TRAIN, "--steps", 400],
    "unfinished-child": [*TRAIN, "--steps", 300, "--parent", "transformer"],
    "unfinished-finetune": [*FINETUNE, "--steps", 300],
    "unfinished-rounds": [*TRAIN, "--steps", 200, "--mono", "fr=mono.fr"],
    "unfinished-unsupervised": [*UNSUPERVISED, "--backend", "phrase", "--steps", 1],
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored", symlinks=True)


def manifest(folder):
    return json.loads((folder / "model.json").read_text())


@pytest.mark.parametrize("expected", sorted(STORED.glob("outputs/*.tsv")), ids=lambda file: file.stem)
def test_a_model_translates_as_before(expected):
    name, target = expected.stem.split(".")
    options = ["--to", target, "--precision", "float32", "--nbest", 1, "-j", 1]
    now = [line.split("\t") for line in mtkit("translate", name, "input.en", *options, cwd=STORED).lines]
    before = [line.split("\t") for line in expected.read_text().splitlines()]
    assert [text for _, _, text in now] == [text for _, _, text in before]
    assert [float(score) for _, score, _ in now] == pytest.approx([float(score) for _, score, _ in before], abs=1e-3)


@pytest.mark.parametrize(
    "name", ["transformer", "recurrent", "simultaneous", "multilingual", "pretrained", "fairseq", "opennmt"]
)
def test_a_neural_model_fine_tunes(stored, name):
    pytest.importorskip("transformers" if name == "pretrained" else "torch")
    backends = {backend["name"]: backend for backend in mtkit("backend", "list", "--json").json}
    if not backends[manifest(stored / name)["backend"]]["ready"]:
        pytest.skip(f"needs `mtkit backend install {name}`")
    options = ["--dev", "dev.tsv", "--to", "fr", "--steps", 2, "--set", "threads=1", "--set", "learning_rate=1e-5"]
    mtkit("finetune", name, "train.tsv", *options, "-o", "child", cwd=stored)
    parent = [line.split("\t")[2] for line in (stored / f"outputs/{name}.fr.tsv").read_text().splitlines()]
    child = mtkit("translate", "child", "input.en", "--precision", "float32", "-j", 1, cwd=stored).lines
    assert sum(old == new for old, new in zip(parent, child, strict=True)) >= 7  # two tiny steps change little
    assert (manifest(stored / name)["format"], manifest(stored / "child")["format"]) == (1, 2)


@pytest.mark.parametrize("name", STOPPED)
def test_a_stopped_job_resumes(stored, name):
    pytest.importorskip("gensim" if "unsupervised" in name else "torch")
    log = stored / name / "metrics.jsonl"
    first_steps = log.read_text().splitlines()[:3] if log.exists() else None
    result = mtkit(*STOPPED[name], "-o", name, cwd=stored)
    assert manifest(stored / name)["finished"] and manifest(stored / name)["format"] == 2
    if name != "unfinished-rounds":
        assert "resumed after" in result.err
    if first_steps:
        assert log.read_text().splitlines()[:3] == first_steps
    assert len(mtkit("translate", name, "input.en", "-j", 1, cwd=stored).lines) == 10


def test_a_finished_job_is_recognised_and_trains_on(stored):
    pytest.importorskip("torch")
    assert "already trained" in mtkit(*TRAIN, "--steps", 400, "-o", "transformer", cwd=stored).err
    assert "410 steps" in mtkit(*TRAIN, "--steps", 410, "-o", "transformer", cwd=stored).err


def test_a_search_resumes(stored):
    pytest.importorskip("optuna")
    before = json.loads((stored / "search/trials.json").read_text())["trials"]
    result = mtkit("tune", *TRAIN[1:], "--trials", 3, "--trial-steps", 8, "-o", "search", cwd=stored)
    after = json.loads((stored / "search/trials.json").read_text())["trials"]
    assert "resumed after 2 trials" in result.err and len(after) == 3 and all(trial in after for trial in before)
