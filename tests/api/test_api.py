"""The public API, as a program uses it."""

import json
import logging
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from manual import TINY, sample
from support import ROOT
from support import mtkit as command

import mtkit
from mtkit import host
from mtkit.streams import Source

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
torch.set_num_threads(3)  # not a number that mtkit would choose, on any machine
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


def test_two_iterables_are_the_two_sides(tmp_path):
    sources, targets = zip(*PAIRS, strict=True)
    mtkit.read(sources, iter(targets)).write([tmp_path / "a.fr", tmp_path / "a.en"])
    with (tmp_path / "a.fr").open() as french, (tmp_path / "a.en").open() as english:
        assert list(mtkit.read(french, english)) == PAIRS
    with pytest.raises(mtkit.DataError, match="the target ends after 2 lines"):
        list(mtkit.read(sources, targets[:2]))


@pytest.mark.parametrize("seed", range(3))
def test_rejects_have_the_line_numbers_of_the_input(tmp_path, seed):
    draw = random.Random(seed)
    targets = ["", "The {} cats.", "The {} cats" + " and a dog" * 9]
    numbers = [draw.randrange(300) for _ in range(3000)]
    lines = [f"Les {number} chats.\t{draw.choice(targets).format(number)}" for number in numbers]
    (tmp_path / "in.tsv").write_text("".join(f"{line}\n" for line in lines))
    corpus = mtkit.read(Source(tmp_path / "in.tsv", columns=2, block_bytes=4096))
    steps = mtkit.Clean(skip="loop"), mtkit.Dedup(), mtkit.RatioFilter()
    report = corpus.pipe(*steps).write(tmp_path / "out.tsv", rejects=tmp_path / "rejects.tsv")
    rows = [row.split("\t", 2) for row in (tmp_path / "rejects.tsv").read_text().splitlines()]
    dropped = [int(number) for number, _, _ in rows]
    assert dropped == sorted(set(dropped)) and len(dropped) == report.dropped.total()
    assert {reason for _, reason, _ in rows} == {"empty", "duplicate", "ratio"}
    assert all(lines[int(number) - 1] == record for number, _, record in rows)
    kept = [lines[number - 1] for number in sorted(set(range(1, 3001)) - set(dropped))]
    assert (tmp_path / "out.tsv").read_text().splitlines() == kept

    mtkit.read(PAIRS).pipe(mtkit.Clean()).write(tmp_path / "out.tmx", langs="fr,en", rejects=tmp_path / "rejects.tsv")
    assert (tmp_path / "rejects.tsv").read_text() == ""


def test_threads_may_share_an_input_but_not_a_step(folder):
    corpus = mtkit.read(Source("crawl.tsv", block_bytes=4096))
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda number: corpus.pipe(mtkit.Dedup()).write(f"{number}.tsv"), range(4)))
    assert {(report.read, report.written + report.dropped.total()) for report in reports} == {(884, 884)}
    assert len({Path(f"{number}.tsv").read_bytes() for number in range(4)}) == 1
    shared = mtkit.Dedup()
    with pytest.raises(mtkit.UsageError, match="this Dedup is being used twice at once"):
        list(zip(corpus.pipe(shared), corpus.pipe(shared), strict=True))


@pytest.mark.parametrize("name", ["phrase", "transformer"])
def test_threads_may_share_a_tokenizer_s_caches(name, monkeypatch):
    monkeypatch.setattr("mtkit.text.subwords.model.Subwords._caching", True)
    draw = random.Random(1)
    batches = [[f"One {draw.randrange(10**6)}x two" for _ in range(30)] for _ in range(200)]
    alone, shared = (mtkit.load(ROOT / "tests/format-1" / name, threads=1).decoder.tokenizer for _ in range(2))

    def round_trip(tokenizer, lines):
        return tokenizer.decode(tokenizer.pieces(lines, 0), 1)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(round_trip, [shared] * len(batches), batches))
    finally:
        sys.setswitchinterval(interval)
    assert found == [round_trip(alone, lines) for lines in batches]


def test_one_string_is_not_a_list_of_letters():
    assert list(mtkit.read(PAIRS).pipe(mtkit.Clean(drop_patterns="pleut", skip="copy"))) == [PAIRS[0], PAIRS[2]]


def test_a_translator_takes_paths_and_reports_progress(folder):
    model = mtkit.load(ROOT / "tests/format-1/transformer", threads=1)
    lines = Path("test.fr").read_text().splitlines()[:3]
    mtkit.read(lines).write("few.fr")
    fractions = []
    expected = model.translate(Path("few.fr"), beam=1, on_progress=lambda fraction, status: fractions.append(fraction))
    assert expected == model.translate(iter(lines), beam=1) and len(expected) == 3
    assert fractions == sorted(fractions) and fractions[-1] == 1
    assert model.score(lines[0], expected[0]) == model.score(lines[:1], expected[:1])
    for text, options, message in [
        (Path("dev.tsv"), {}, "has 2 columns"),
        (PAIRS, {}, "text, line 1: expected a string"),
        (None, {}, "`text` must be"),
        ("a", {"beam_size": 2}, "use `beam`"),
        ("a", {"beam": "2"}, "`beam` must be a whole number"),
        ("a", {"target": "en"}, "pass it to mtkit.load"),
        ("a", {"temperature": 2}, "add `sample`"),
        ("a", {"nbest": 2}, "call `search`"),
    ]:
        with pytest.raises(mtkit.MtkitError, match=message):
            model.translate(text, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mtkit.load(None), "`model` must be a string or a path, not NoneType"),
        (lambda: mtkit.train("fr", "en", PAIRS, output="new", minutes="10"), "`minutes` must be a number, not str"),
        (lambda: mtkit.train("fr", "en", PAIRS, output="new", mono="test.en"), "`mono` must be a dict"),
        (lambda: mtkit.train("fr", "en", "crawl.tsv", dev=[("a", 1)], output="new"), "^dev, record 1"),
        (lambda: mtkit.read(["test.fr", "test.en"]), "looks like file names"),
        (lambda: mtkit.read(PAIRS).write(sys.stdout), "`files` must be"),
        (lambda: mtkit.score("A dog runs.", "A dog runs."), "`hypotheses` is a string"),
    ],
)
def test_a_wrong_argument_is_named(folder, call, message):
    with pytest.raises(mtkit.MtkitError, match=message):
        call()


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
