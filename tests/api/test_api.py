"""The public API, as a program uses it."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from manual import TINY, sample
from support import ROOT
from support import mtkit as command

import mtkit
from mtkit import host

PAIRS = [("Le chat dort.", "The cat sleeps."), ("Il pleut.", "It is raining."), ("Le chat dort.", "The cat sleeps.")]

# The main job, between two snapshots of all that belongs to the host process.
MAIN_JOB = """
import gc, json, logging, os, random, signal, sys
import numpy, torch, torch._dynamo

def snapshot():
    return {
        "threads": torch.get_num_threads(),
        "torch seed": torch.get_rng_state().tolist(),
        "numpy seed": numpy.random.get_state()[1].tolist(),
        "seed": random.getstate(),
        "environment": dict(os.environ),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "logging": (logging.root.level, logging.root.handlers[:], logging.root.manager.disable),
        "gc": gc.get_threshold(),
        "folder": os.getcwd(),
    }

torch.manual_seed(7)
before, fractions, settings = snapshot(), [], json.loads(sys.argv[1])

import mtkit

mtkit.read("crawl.tsv").pipe(mtkit.Clean(), mtkit.LanguageFilter(["fr", "en"]), mtkit.Dedup()).write("train.tsv")
result = mtkit.train(
    "fr", "en", "train.tsv", dev="dev.tsv", output="model", minutes=10, steps=4, settings=settings,
    on_progress=lambda fraction, status: fractions.append(fraction),
)
model = mtkit.load("model")
assert isinstance(model.translate("Bonjour."), str)
sources, references = zip(*mtkit.read("test.fr", "test.en"))
assert 0 <= mtkit.score(model.translate(sources, beam=4), references, lang="en").bleu <= 100

assert result.path.name == "model" and result.dev_score is not None and result.report.details["steps"] == 4
assert max(fractions) == 1
memory = mtkit.read("memory.tmx", langs=["fr", "en"])
tuned = mtkit.finetune(result, memory, dev=list(zip(sources, references))[:5], output="tuned", steps=2)
assert tuned.verdict.steps == 2 and mtkit.load(tuned, threads=1).languages == ("fr", "en")
after = snapshot()
assert after == before, [name for name in before if before[name] != after[name]]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(sample(tmp_path))
    return tmp_path


def python(script, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != host.COMMAND_VARIABLE}
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done


def test_the_main_job_leaves_its_host_process_alone(folder):
    done = python("import logging; logging.getLogger('mtkit').setLevel('ERROR')" + MAIN_JOB, json.dumps(TINY))
    assert (done.stdout, done.stderr) == ("", "")


def test_importing_loads_no_library_and_every_name_exists():
    loaded = python("import sys, mtkit; print(*sys.modules)").stdout.split()
    assert not {"numpy", "typer", "logging", "mtkit.api"} & set(loaded)
    assert all(getattr(mtkit, name) for name in dir(mtkit))
    assert sorted(sum(mtkit._NAMES_BY_MODULE.values(), ("__version__",))) == sorted(mtkit.__all__)
    assert not hasattr(mtkit, "trian")


def test_a_pipeline_writes_what_the_commands_do(folder, caplog):
    expected = (folder / "crawl.tsv").read_bytes()
    for arguments in (["clean"], ["ratio-filter"], ["dedup", "--against", "dev.tsv"]):
        expected = command(*arguments, stdin=expected).raw
    pipeline = mtkit.read("crawl.tsv").pipe(mtkit.Clean(), mtkit.RatioFilter()).pipe(mtkit.Dedup(against="dev.tsv"))
    fractions = []
    with caplog.at_level(logging.INFO, "mtkit"):
        report = pipeline.write("out.tsv", on_progress=lambda fraction, status: fractions.append(fraction))
    assert (folder / "out.tsv").read_bytes() == expected and fractions[-1] == 1
    assert report.read == 884 == report.written + report.dropped.total() and len(report.details["steps"]) == 3
    assert caplog.text.count("read 884") == 1
    assert ["\t".join(pair) for pair in pipeline] == expected.decode().splitlines()  # a second pass
    for name in ("crawl.tsv", "dev.tsv"):
        with pytest.raises(mtkit.UsageError, match="both an input and an output"):
            pipeline.write(name)


def test_workers_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("mtkit.streams.parallel.WARM_UP", -1)
    pairs = [(f"La phrase  {number % 9000} est ici.", f"Sentence {number % 9000} is here.") for number in range(20_000)]
    outputs = [list(mtkit.read(pairs).pipe(mtkit.Clean(), mtkit.Dedup(), workers=count)) for count in (1, 2)]
    assert outputs[0] == outputs[1] and len(outputs[0]) == 9000


@pytest.mark.parametrize("name", ["a.tsv.gz", "a.tmx", "a.csv", "a.jsonl"])
def test_each_format_is_written_and_read(tmp_path, name):
    assert mtkit.read(PAIRS).write(tmp_path / name, langs=["fr", "en"]).written == 3
    assert list(mtkit.read(tmp_path / name)) == PAIRS


def test_a_memory_keeps_its_languages_and_counts(folder):
    report = mtkit.read("memory.tmx", langs="fr,en").pipe(mtkit.Dedup()).write("copy.tmx")
    assert report.read == report.written + report.dropped.total()
    reversed_pairs = {pair[::-1] for pair in mtkit.read("copy.tmx", langs=["en", "fr"])}
    assert reversed_pairs == set(mtkit.read("memory.tmx", langs="fr,en"))


def test_paths_and_iterables_give_the_same_records(tmp_path):
    sides = [tmp_path / "a.fr", tmp_path / "a.en"]
    mtkit.read(iter(PAIRS)).write(*sides)
    (tmp_path / "a.tsv").write_text("fr\ten\n" + "".join(f"{a}\t{b}\n" for a, b in PAIRS))
    assert list(mtkit.read(*sides)) == list(mtkit.read(sides)) == list(mtkit.read(tmp_path / "a.tsv")) == PAIRS
    with (tmp_path / "a.tsv").open() as lines:
        assert list(mtkit.read(lines))[1:] == PAIRS
    assert list(mtkit.read(sides[0])) == [source for source, _ in PAIRS]
    for corpus in (mtkit.read(tmp_path / "a.tsv"), mtkit.read(tmp_path / "a.tsv").pipe(mtkit.RatioFilter())):
        report = corpus.write(tmp_path / "b.tsv")
        assert (report.read, report.written, dict(report.dropped)) == (4, 3, {"header": 1})


def test_mistakes_are_named(tmp_path):
    once = mtkit.read(iter(PAIRS))
    list(once)
    with pytest.raises(mtkit.UsageError, match="already read"):
        list(once)
    unique = mtkit.read([str(number) for number in range(5000)]).pipe(mtkit.Dedup())
    with pytest.raises(mtkit.UsageError, match="twice at once"):
        list(zip(unique, unique, strict=True))
    with pytest.raises(mtkit.DataError, match="record 2: expected a string"):
        list(mtkit.read([("a", "b"), ("c", float("nan"))]))
    with pytest.raises(mtkit.UsageError, match=r"such as mtkit.Clean\(\)"):
        mtkit.read(PAIRS).pipe(mtkit.Clean)
    with pytest.raises(mtkit.UsageError, match=r"^`minutes` must be"):
        mtkit.train("fr", "en", PAIRS, output=tmp_path / "model", minutes=-1)
    with pytest.raises(mtkit.DataError, match="each further reference"):
        mtkit.score(["a"], [["a"]])


def test_scores_equal_the_command_s(folder):
    references = Path("test.en").read_text().splitlines()
    hypotheses = [line.replace("the", "a") for line in references]
    (expected,) = command("score", "test.en", "--json", "-m", "bleu,chrf", stdin="\n".join(hypotheses)).json
    for given in ("test.en", references, mtkit.read("test.en")):
        scores = mtkit.score(iter(hypotheses), given, metrics=["bleu", "chrf"])
        assert (scores.bleu, scores.chrf, scores.ter, scores.details) == (
            expected["bleu"],
            expected["chrf"],
            None,
            expected["details"],
        )
    assert mtkit.score(hypotheses, references, hypotheses, metrics="bleu").bleu == pytest.approx(100)


def test_backtranslation_equals_the_command_s(folder):
    model = ROOT / "tests/format-1/transformer"
    expected = command("backtranslate", model, "test.fr", "--any-language", "-j", "1").raw
    lines = Path("test.fr").read_text().splitlines()
    for text in ("test.fr", lines):
        report = mtkit.backtranslate(model, text, output="synthetic.tsv", any_language=True, threads=1)
        assert report.read == 50 and Path("synthetic.tsv").read_bytes() == expected


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("--beam, --top-k and --batch-size must be 1", "`beam`, `top_k` and `batch_size` must be 1"),
        ("give -o a folder; check --from and --to.", "give `output` a folder; check `source` and `target`."),
        ("--set patience=0 turns it off (--set)", "the setting patience=0 turns it off (`settings`)"),
        ("add --columns 1, --columns 3,4 or --device cpu", 'add `columns=1`, `columns=(3, 4)` or `device="cpu"`'),
        ("say which with --header or --no-header", "say which with `header` or `header=False`"),
        ("the model's --beam isn't the file's", "the model's `beam` isn't the file's"),
        ("run `mtkit train --finish -o x`, not '--beam'", None),
        ("a--b.tsv, my --old.tsv, ./--beam, -o.txt and en-o do not exist", None),
    ],
)
def test_messages_name_arguments_unless_on_the_command_line(monkeypatch, written, shown):
    assert str(mtkit.JobError(written)) == (shown or written)
    monkeypatch.setattr(host, "command", "train")
    assert str(mtkit.UsageError(written)) == written


def test_the_command_line_shows_the_logger_s_warnings():
    script = """
from mtkit import host
host.start_command("translate")
logger = host.get_logger("mtkit.inference")
logger.info("hidden")
logger.warning("decoding on the %s", "CPU")
"""
    assert python(script).stderr == "mtkit translate: decoding on the CPU\n"
