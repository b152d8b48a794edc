"""COMET. The tests that run a model need its environment; the cache, the options and the errors do not."""

import csv
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import mtkit, shared_lines, write

import mtkit as api
from mtkit.errors import JobError, UsageError
from mtkit.external.comet import checkpoints
from mtkit.external.comet.cache import Cache
from mtkit.external.comet.environment import ENVIRONMENT
from mtkit.external.comet.model import CometModel
from mtkit.recipes.comparison import comet_metrics, paired_scores, score_cell

needs_comet = pytest.mark.skipif(not ENVIRONMENT.installed(), reason=f"needs COMET; run: {ENVIRONMENT.remedy}")
PYTHON = ENVIRONMENT.python
LINES = 40


def write_lines(path, lines):
    return write(Path(path), "".join(f"{line}\n" for line in lines))


def model_folder(folder):
    """The layout of a model, with no weights in it."""
    (folder / "checkpoints").mkdir(parents=True)
    with zipfile.ZipFile(folder / "checkpoints/model.ckpt", "w") as archive:
        archive.writestr("data.pkl", "")
    write(folder / "hparams.yaml", "class_identifier: regression_metric\n")
    return folder


@pytest.fixture
def no_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    for name in "src", "ref", "hyp":
        write_lines(name, [f"One {name} line.", f"Another {name} line."])
    write_lines("short", ["One line."])
    model_folder(tmp_path / "model")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("score ref hyp -m comet", 2, "add --source"),
        ("score ref hyp -m comet --source short", 1, "short has 1 line but ref has 2 lines"),
        ("score --no-reference hyp --comet model --source short", 1, "hyp has 2 lines but short has 1 line"),
        ("score --no-reference hyp -m bleu,comet --source src", 2, "need a reference"),
        ("score --no-reference hyp -m comet --source src --resegment", 2, "lines of a reference"),
        ("score ref hyp --comet model --source src --html model/hparams.yaml", 2, "hparams.yaml"),
        ("score ref hyp --comet model --source src", 1, "run: mtkit backend install comet"),
        ("score", 2, "no reference is named"),
        ("pair-filter comet:model", 1, "run: mtkit backend install comet"),
    ],
)
def test_errors(no_environment, arguments, status, message):
    result = mtkit(*arguments.split(), status=status)
    assert message in result.err and result.err.count("\n") == 1 and not result.raw


def test_errors_in_python(no_environment):
    with pytest.raises(UsageError, match="source text"):
        api.score("hyp", "ref", metrics="comet")
    with pytest.raises(UsageError, match="need a reference"):
        api.score("hyp")
    with pytest.raises(UsageError, match="float16 or float32"):
        api.score("hyp", "ref", source="src", comet="model", comet_precision="int8")


def test_a_name_is_a_path_or_on_the_hub(no_environment):
    assert checkpoints.hub_name("Org/name") == checkpoints.hub_name("hf:Org/name") == "Org/name"
    assert checkpoints.hub_name("Org/name@abc") == "Org/name@abc"
    for mistyped in "model/other", "models/best.ckpt", "a/b/c", "/a/b", "name", "":
        with pytest.raises(UsageError, match="there is no COMET model"):
            CometModel(mistyped)
    assert CometModel("comet:model").name == "model"
    checkpoint = Path("model/checkpoints/model.ckpt").absolute()
    Path("link.ckpt").symlink_to(checkpoint)
    for name in "model", "model/checkpoints", "model/checkpoints/model.ckpt", "link.ckpt":
        assert checkpoints.find_checkpoint(name) == checkpoint


def test_an_incomplete_model_is_refused(no_environment):
    second = shutil.copy("model/checkpoints/model.ckpt", "model/checkpoints/second.ckpt")
    with pytest.raises(UsageError, match="holds 2 checkpoints"):
        CometModel("model")
    Path("model/hparams.yaml").unlink()
    with pytest.raises(api.DataError, match=r"hparams\.yaml is missing"):
        CometModel(second)
    os.truncate(second, 50)
    with pytest.raises(api.DataError, match="is incomplete"):
        CometModel(second)


def test_a_file_is_identified_by_its_content(tmp_path):
    cache, first, second = Cache(tmp_path / "cache"), write(tmp_path / "a", "old"), write(tmp_path / "b", "old")
    assert checkpoints.sha256(first, cache) == checkpoints.sha256(second, cache)
    write(first, "newer")
    assert checkpoints.sha256(first, cache) != checkpoints.sha256(second, cache)


def test_the_cache_returns_exact_values_and_holds_no_text(tmp_path):
    numbers = random.Random(1)
    entries = {("private", f"sentence {number}"): [numbers.uniform(-1, 1), False] for number in range(500)}
    Cache(tmp_path / "cache").update(entries)
    assert Cache(tmp_path / "cache").get_many([*entries, ("privates", "entence 1")]) == entries
    assert b"sentence" not in (tmp_path / "cache").read_bytes()


def test_writers_that_are_killed_leave_whole_updates(tmp_path):
    writer = """
import itertools, pathlib, sys
from mtkit.external.comet.cache import Cache
cache = Cache(pathlib.Path(sys.argv[1]))
for turn in itertools.count():
    cache.update({(sys.argv[2], turn, number): number for number in range(50)})
    print(turn, flush=True)
"""
    command = [sys.executable, "-c", writer, tmp_path / "cache"]
    processes = {name: subprocess.Popen([*command, name], stdout=subprocess.PIPE) for name in "ab"}
    for name, process in processes.items():
        with process:
            process.stdout.readline()
            process.send_signal(signal.SIGKILL)
            finished = 1 + len(process.stdout.readlines())
        processes[name] = finished
    for name, finished in processes.items():
        keys = [(name, turn, number) for turn in range(finished + 1) for number in range(50)]
        assert len(Cache(tmp_path / "cache").get_many(keys)) in (50 * finished, 50 * (finished + 1))


def test_a_damaged_cache_is_only_a_warning(tmp_path, caplog):
    cache = Cache(write(tmp_path / "cache", "damaged" * 100))
    cache.update({("key",): 1})
    assert cache.get(("key",)) is None
    assert len(caplog.records) == 1 and "delete that file" in caplog.text


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with two small models, a test set, and a cache that leads to the real environment."""
    folder = tmp_path_factory.mktemp("comet")
    rows = [line.split("\t") for line in shared_lines("mlqe-pe/dev.ro-en.tsv.xz")[1:101]]
    with (folder / "train.csv").open("w", newline="") as file:
        examples = [(row[1], row[2], row[2], float(row[4]) / 100) for row in rows]
        csv.writer(file).writerows([("src", "mt", "ref", "score"), *examples])
    script = Path(__file__).with_name("train_comet.py")
    subprocess.run(
        [PYTHON, "-I", script, "train.csv", ".", "8", "1", "reference", "reference-free"], cwd=folder, check=True
    )
    sources, references = ([row[column] for row in rows[:LINES]] for column in (1, 2))
    shortened = [" ".join(line.split()[:4]) if number % 4 else line for number, line in enumerate(references)]
    write_lines(folder / "src", sources)
    write_lines(folder / "ref", references)
    write_lines(folder / "good", [f" {references[0]} ", "", "word " * 600, *references[3:]])
    write_lines(folder / "poor", [sources[0], *shortened[1:]])  # the first line is an untranslated copy
    (folder / "cache").mkdir()
    return folder


@pytest.fixture
def environment(trained, monkeypatch):
    """The path of a link to the environment. Without that link, only cached scores can be had."""
    link = trained / "cache/environments"
    link.unlink(missing_ok=True)
    link.symlink_to(PYTHON.parents[2])
    monkeypatch.setenv("MTKIT_CACHE", str(trained / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.chdir(trained)
    return link


def comet_score(model, *arguments):
    """Each system's sentence scores, by COMET's own command."""
    (checkpoint,) = Path(model).glob("checkpoints/*.ckpt")
    command = [PYTHON.with_name("comet-score"), "--model", checkpoint, "--gpus", "0", "--to_json", "scores.json"]
    subprocess.run([*command, "-s", "src", *arguments], check=True)
    return [[line["COMET"] for line in lines] for lines in json.loads(Path("scores.json").read_text()).values()]


def sentences(result):
    return np.array([system["details"]["comet"]["sentences"] for system in result.json])


@needs_comet
def test_scores_equal_comet_score_and_are_cached(environment):
    expected = np.array(comet_score("reference", "-r", "ref", "-t", "good", "poor"))
    assert expected.std() > 0.001
    options = ["--source", "src", "--comet", "reference"]
    detailed = [*options, "-m", "comet", "--json", "--sentences"]
    both = mtkit("score", "ref", "--ref", "poor", "good", "poor", *detailed)
    assert "only the start of 1 long line(s), first at line 3" in both.err
    assert all(line.startswith("mtkit score: warning") for line in both.err.splitlines())

    environment.unlink()
    first = mtkit("score", "ref", "good", "poor", *detailed, "--paired-bs", "--html", "page.html")
    assert sentences(first) == pytest.approx(expected, abs=1e-5)
    good, poor = first.json
    assert [good["comet"], poor["comet"]] == pytest.approx(expected.mean(1), abs=1e-5)
    assert good["bleu"] is None and 0 < poor["details"]["comet"]["p_value"] <= 1
    assert good["details"]["comet"]["ci"] == pytest.approx(1.96 * expected[0].std() / LINES**0.5, rel=0.2)
    assert good["details"]["comet"]["signature"].startswith("nrefs:1|bs:1000|seed:12345|sha256:")
    assert f"{good['comet']:.4f} ± " in Path("page.html").read_text()
    second = mtkit("score", "poor", "good", "poor", *detailed)
    assert sentences(both) == pytest.approx((sentences(first) + sentences(second)) / 2)
    moved = shutil.copytree("reference", "moved")
    scores = api.score("poor", "ref", source="src", comet=moved, metrics=["comet", "chrf"])
    assert scores.comet == poor["comet"] and list(scores.signatures) == ["comet", "chrf"]
    lines = {name: Path(name).read_text().splitlines() for name in ("src", "ref", "good", "poor")}
    (row,) = paired_scores(lines["good"], lines["poor"], lines["ref"], comet_metrics(CometModel("moved"), lines["src"]))
    assert (row.baseline, row.p_value) == (good["comet"], poor["details"]["comet"]["p_value"])  # as in a verdict
    assert score_cell(row.metric, row.new) == f"{poor['comet']:.4f}"
    with pytest.raises(UsageError, match="needs a reference"):
        api.score("poor", source="src", comet=moved)
    assert "reference-free" in mtkit("pair-filter", "comet:reference", stdin="a\tb\n", status=2).err
    with pytest.raises(JobError, match="not installed"):
        api.score("src", "ref", source="src", comet=moved, metrics="comet")


@needs_comet
def test_a_reference_free_model(environment):
    (expected,) = comet_score("reference-free", "-t", "poor")
    options = ["--source", "src", "--comet", "reference-free", "--json", "--sentences"]
    piped = mtkit("score", *options, stdin=Path("poor").read_text())
    assert sentences(piped)[0] == pytest.approx(expected, abs=1e-5)

    environment.unlink()
    named = mtkit("score", "--no-reference", "poor", "poor", *options, "--html", "page.html")
    assert named.json[1]["details"]["comet"]["p_value"] == 1 and "in the source" in Path("page.html").read_text()
    command = [sys.executable, "-m", "mtkit", "score", "poor", *options]
    alone = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert json.loads(alone.stdout)[0]["comet"] == named.json[0]["comet"] == piped.json[0]["comet"]
    assert "add --no-reference" in mtkit("score", "poor", *options, status=2).err  # as after a failed `translate`
    assert "ref was not used" in mtkit("score", "ref", "poor", "-m", "comet", *options).err
    assert api.score("poor", source="src", comet="reference-free").comet == piped.json[0]["comet"]

    pairs = map("{}\t{}".format, *(Path(name).read_text().splitlines() for name in ("src", "poor")))
    corpus = write_lines("pairs.tsv", pairs)
    scored = mtkit("pair-filter", "reference-free", corpus, "--scores").lines
    assert [float(line.split("\t")[2]) for line in scored] == pytest.approx([0, *np.clip(expected[1:], 0, 1)], abs=1e-4)


@needs_comet
def test_a_checkpoint_cannot_run_code(environment, tmp_path):
    folder = model_folder(tmp_path / "model")
    with zipfile.ZipFile(folder / "checkpoints/model.ckpt", "w") as archive:
        archive.writestr("model/data.pkl", f"\x80\x02cos\nmkdir\n(V{tmp_path / 'ran'}\ntR.".encode("latin-1"))
        archive.writestr("model/version", "3")
    options = {"env": os.environ | {"TMPDIR": str(tmp_path), "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}}
    result = mtkit("score", "ref", "poor", "--source", "src", "--comet", folder, status=1, **options)
    assert "could run code" in result.err and not (tmp_path / "ran").exists()


@needs_comet
def test_a_hub_name_is_looked_up_once(environment, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--Org--metric", "a" * 40
    shutil.copytree("reference", repository / "blobs")
    snapshot = repository / "snapshots" / commit
    (snapshot / "checkpoints").mkdir(parents=True)
    (snapshot / "hparams.yaml").symlink_to(repository / "blobs/hparams.yaml")
    (snapshot / "checkpoints/model.ckpt").symlink_to(next(repository.glob("blobs/checkpoints/*")))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    name = f"Org/metric@{commit}"
    expected = {"model": name, **CometModel("reference").signature_fields()}
    with CometModel(name) as model:
        assert model.signature_fields() == expected
    environment.unlink()
    assert CometModel(name).signature_fields() == expected
