"""Each recipe's model in each command that takes a model: it works, or it is refused with a remedy."""

import json
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path

import pytest
from manual import install_extras
from support import ROOT
from typer.testing import CliRunner

from mtkit.cli import build
from mtkit.errors import UsageError
from mtkit.inference.combination import FEATURES
from mtkit.models.config import read_settings
from mtkit.models.folder import ModelFolder
from mtkit.recipes.training import Request
from mtkit.recipes.unsupervised import train_unsupervised
from mtkit.streams import Source

pytest.importorskip("torch")

OK = None
NO_STREAMING = "is not a Transformer.*; train one with --simultaneous"
NO_FINETUNING = "cannot have --method plain; use --method combined, with its own pairs as --general"
NO_PARENT = "cannot be a parent; drop --parent"
USE_FINETUNE = "is a pretrained model; adapt it with `mtkit finetune`"
USE_PLAIN = "cannot have --method combined.*; use --method plain"

COMMANDS = ["translate", "backtranslate", "report", "finetune", "combined", "parent", "stream_eval", "live"]
EXPECTED = {
    "transformer": [OK, OK, OK, OK, OK, OK, OK, OK],
    "multilingual": [OK, OK, OK, OK, OK, OK, OK, OK],
    "simultaneous": [OK, OK, OK, OK, OK, OK, OK, OK],
    "finetuned": [OK, OK, OK, OK, OK, OK, OK, OK],
    "combination": [OK, OK, OK, OK, OK, OK, OK, OK],
    "rounds": [OK, OK, OK, OK, OK, OK, OK, OK],
    "unsupervised-neural": [OK, OK, OK, OK, OK, OK, OK, OK],
    "recurrent": [OK, OK, OK, OK, OK, OK, NO_STREAMING, NO_STREAMING],
    "pretrained": [OK, OK, OK, OK, USE_PLAIN, USE_FINETUNE, OK, OK],
    "phrase": [OK, OK, OK, NO_FINETUNING, OK, NO_PARENT, NO_STREAMING, NO_STREAMING],
    "unsupervised-phrase": [OK, OK, OK, NO_FINETUNING, OK, NO_PARENT, NO_STREAMING, NO_STREAMING],
    "plug-in": [OK, OK, OK, NO_FINETUNING, OK, NO_PARENT, NO_STREAMING, NO_STREAMING],
    "plug-in-rounds": [OK, OK, OK, NO_FINETUNING, OK, NO_PARENT, NO_STREAMING, NO_STREAMING],
}
NEEDS = {"pretrained": "transformers", "unsupervised-neural": "gensim", "unsupervised-phrase": "gensim"}

# The other models are those of tests/format-1.
TRAIN = "train en fr train.tsv --dev dev.tsv"
MADE_BY = {
    "finetuned": "finetune transformer train.tsv --dev dev.tsv --steps 2 --set threads=1",
    "rounds": f"{TRAIN} --config small.toml --steps 60 --mono fr=mono.fr",
    "unsupervised-phrase": "train en fr --unsupervised --mono en=text.en --mono fr=text.fr --backend phrase "
    "--minutes 0.01",
    "plug-in": f"{TRAIN} --backend lookup",
    "plug-in-rounds": f"{TRAIN} --backend lookup --mono fr=known.fr",
}
BRIEFLY = "--dev dev.tsv --steps 1 --set threads=1"


@cache
def application(command):
    return build(command)


def run(line):
    """Run a command in this process, which saves the start-up of Python and torch. Return its standard output."""
    words = line.split()
    result = CliRunner().invoke(application(words[0]), words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def lines(file):
    return Path(file).read_text().splitlines()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(ROOT / "tests/format-1", folder, symlinks=True, dirs_exist_ok=True)
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(install_extras(tmp_path_factory.mktemp("plug-ins")))
        # The plug-in can back-translate only sentences that it was trained on.
        Path("known.fr").write_text("".join(line.split("\t")[1] + "\n" for line in lines("train.tsv")))
        Path("few.tsv").write_text("".join(f"{line}\n" for line in lines("train.tsv")[:60]))
        yield folder


@pytest.fixture(scope="module", params=EXPECTED)
def model(request, workspace):
    name = request.param
    if name in NEEDS:
        pytest.importorskip(NEEDS[name])
    if name in MADE_BY:
        run(f"{MADE_BY[name]} -o {name}")
    elif name == "unsupervised-neural":
        make_neural_stage_the_model(Path(name))
    elif name == "combination":
        add_phrase_model(Path(name))
    return name


def add_phrase_model(path):
    """As `--backend auto` does; tests/training/test_auto.py trains such a model."""
    folder = ModelFolder.open(shutil.copytree("transformer", path, symlinks=True))
    shutil.copytree("phrase", folder.phrase)
    folder.changed(combination=dict(FEATURES)).save()


def make_neural_stage_the_model(folder):
    """A neural stage takes minutes to beat the first one, so the run is stopped and that stage gets the best score."""

    def stop(share, status):
        if status.startswith("denoising 2"):
            raise KeyboardInterrupt

    request = Request(["en", "fr"], None, folder, settings=read_settings(Path("small.toml")), steps=40)
    with pytest.raises(KeyboardInterrupt):
        train_unsupervised(request, [("en", Source("text.en")), ("fr", Source("text.fr"))], "denoise", stop)
    state = json.loads((folder / "work/state.json").read_text())
    state["stages"]["denoising 1"]["score"] = 100
    (folder / "work/state.json").write_text(json.dumps(state))
    run(f"train --finish -o {folder}")
    manifest = ModelFolder.open(folder).manifest
    assert (manifest.trained_by, manifest.provenance.stage) == ("native", "denoising 1")


def translate(model, output):
    run(f"translate {model} input.en -j 1 -o {output}.txt")
    assert len(lines(f"{output}.txt")) == len(lines("input.en"))


def backtranslate(model, output):
    run(f"backtranslate {model} input.en --any-language -j 1 -o {output}.tsv --report {output}.json")
    counts = json.loads(Path(f"{output}.json").read_text())
    targets = [line.split("\t")[1] for line in lines(f"{output}.tsv")]
    assert set(targets) <= set(lines("input.en"))
    assert len(targets) + sum(counts["dropped"].values()) == len(lines("input.en"))


def report(model, output):
    run(f"report {model} -o {output}.html")
    assert f"{ModelFolder.open(Path(model)).manifest.trained_by} backend" in Path(f"{output}.html").read_text()


def finetune(model, output, options=""):
    verdict = json.loads(run(f"finetune {model} few.tsv {BRIEFLY} {options} --json -o {output}"))
    assert verdict["comparisons"][0]["lines"] == len(lines("dev.tsv"))
    check_child(model, output)


def combined(model, output):
    finetune(model, output, "--method combined --general train.tsv")


def parent(model, output):
    run(f"train en fr few.tsv {BRIEFLY} --parent {model} -o {output}")
    check_child(model, output)


def check_child(model, child):
    assert ModelFolder.open(Path(child)).manifest.provenance.parent == model
    translate(child, child)


def stream_eval(model, output):
    points = json.loads(run(f"stream-eval {model} dev.tsv --k 2 -j 1 --json"))
    assert [point["k"] for point in points] == [2, None]


def live(model, output):
    run(f"translate {model} input.en --live -j 1 -o {output}.txt")
    assert lines(f"{output}.txt")


@pytest.mark.parametrize("command", COMMANDS)
def test_it_works_or_is_refused_with_a_remedy(model, command):
    refusal = dict(zip(COMMANDS, EXPECTED[model], strict=True))[command]
    check, output = globals()[command], f"{command}-of-{model}"
    if refusal is OK:
        check(model, output)
    else:
        with pytest.raises(UsageError, match=refusal):
            check(model, output)
        assert not list(Path().glob(f"{output}.*")) and not Path(output).exists()


def test_the_plug_in_trains_on_its_own_back_translations(workspace):
    run(f"{MADE_BY['plug-in-rounds']} -o with-mono --report with-mono.json")
    rounds = json.loads(Path("with-mono.json").read_text())["details"]["rounds"]
    assert [(row["round"], row["direction"]) for row in rounds] == [(0, "en-fr"), (0, "fr-en"), (1, "en-fr")]
    assert rounds[2]["synthetic"] and rounds[2]["pairs"] > rounds[0]["pairs"]
