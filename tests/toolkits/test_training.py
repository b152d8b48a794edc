"""The real toolkits, through the command and the Python API."""

import json
import logging
import math
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, count
from pathlib import Path

import ctranslate2
import pytest
from support import COMMAND, mtkit, write

from mtkit.backends import get_backend
from mtkit.backends.toolkit.vocabulary import safe_pieces
from mtkit.errors import JobError, UsageError
from mtkit.evaluation.metrics import corpus_score
from mtkit.inference.translator import Translator
from mtkit.recipes.finetuning import Adaptation, finetune
from mtkit.streams import Source
from mtkit.text.preprocessor import Preprocessor
from mtkit.training.validation import Validator

MEAN = """
import sys, torch
mean, *parts = (torch.load(path)["model"] for path in sys.argv[1:])
names = [name for name in mean if not name.endswith("_float_tensor")]  # fairseq leaves that buffer uninitialised
assert any(not torch.equal(parts[0][name], parts[1][name]) for name in names)
for name in names:
    torch.testing.assert_close(mean[name], (parts[0][name] + parts[1][name]) / 2)
"""
FULL_GPU = """
import os
if "MTKIT_LINK" in os.environ:
    import torch
    def backward(*arguments, **options):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    torch.Tensor.backward = backward
"""
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
TORCHRUN += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "-m", "mtkit"]
NUMBERS = {
    "en": ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"],
    "de": ["eins", "zwei", "drei", "vier", "fünf", "sechs", "sieben", "acht", "neun", "zehn"],
    "cs": ["jedna", "dva", "tři", "čtyři", "pět", "šest", "sedm", "osm", "devět", "deset"],
}


def run_inside(task, program, *arguments, cwd=None):
    environment = get_backend(task.backend).environment
    command = [environment.python.with_name(program), *map(str, arguments)]
    done = subprocess.run(command, env=environment.variables(), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def processes_in(folder):
    """The processes whose working directory is within the folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found.append(process)
    return found


def family(pid):
    """A process and its descendants, the youngest first."""
    children = [word for file in Path(f"/proc/{pid}/task").glob("*/children") for word in file.read_text().split()]
    return [*(member for child in children for member in family(int(child))), pid]


def alive(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())  # a zombie's is empty
    return False


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_moved_model_translates_without_its_toolkit(task, trained, tmp_path):
    moved = shutil.copytree(trained, tmp_path / "moved", ignore=shutil.ignore_patterns("work", "weights"))
    sources, references = zip(*task.dev, strict=True)
    no_toolkit = os.environ | {"MTKIT_CACHE": str(tmp_path)}
    options = ["--beam", 1, "--no-protect"]  # "<blank>" would be removed as a tag that the source lacks
    lines = mtkit("translate", moved, *options, stdin="\n".join(sources) + "\n\n", env=no_toolkit).lines
    score = corpus_score("bleu", lines[:-1], references, "fr")
    assert lines[-1] == "" and score > 85
    assert task.manifest(trained).result.dev_score == pytest.approx(score, abs=1)
    assert {"￨", "<blank>", "#fairseq:overwrite"} <= set(" ".join(lines).split())


def test_the_export_has_our_pieces_and_states_its_end_token(task, trained):
    pieces = json.loads((trained / "ctranslate2" / "shared_vocabulary.json").read_text())
    assert sorted(pieces) == sorted(Preprocessor.load(trained / "preprocessing").vocabulary)
    config = json.loads((trained / "ctranslate2" / "config.json").read_text())
    assert config["add_source_eos"] == (task.backend == "fairseq")
    assert ctranslate2.Translator(str(trained / "ctranslate2")).compute_type == "float32"


def test_the_export_agrees_with_the_toolkits_own_decoder(task, trained, tmp_path):
    preprocessor = Preprocessor.load(trained / "preprocessing")
    safe = dict(zip(preprocessor.vocabulary, safe_pieces(preprocessor.vocabulary), strict=True))
    sources = preprocessor.pieces([source for source, _ in task.dev], 0)
    write(tmp_path / "in", "".join(" ".join(map(safe.get, source)) + "\n" for source in sources))
    shutil.copytree(trained / "weights", tmp_path / "w")
    if task.backend == "fairseq":
        options = "w -s src -t tgt --path w/model.pt --input in --beam 1 --unnormalized --cpu"
        printed = run_inside(task, "fairseq-interactive", *options.split(), cwd=tmp_path)
        rows = [line.split("\t") for line in printed.splitlines() if line.startswith("H-")]
        own = [(text, float(score) * math.log(2)) for _, score, text in rows]
    else:
        options = "-model w/model.pt -src in -output out -beam_size 1 -length_penalty none -verbose -log_file log"
        run_inside(task, "onmt_translate", *options.split(), cwd=tmp_path)
        scores = re.findall(r"^PRED SCORE: (\S+)", (tmp_path / "log").read_text(), re.MULTILINE)
        own = list(zip((tmp_path / "out").read_text().splitlines(), map(float, scores), strict=True))
    export = ctranslate2.Translator(str(trained / "ctranslate2"))
    found = export.translate_batch(sources, beam_size=1, length_penalty=0, return_scores=True)
    assert [" ".join(map(safe.get, one.hypotheses[0])) for one in found] == [text for text, _ in own]
    assert [one.scores[0] for one in found] == pytest.approx([score for _, score in own], abs=2e-3)


def test_progress_is_logged(task, trained):
    log = {entry["step"]: entry for entry in task.metrics(trained)}
    assert [step for step in log if log[step]["dev_score"] is not None] == [50, 100, 150, 200, 250, 300]
    rates = [log[step]["rate"] for step in (20, 40, 100, 210, 300)]
    assert rates == pytest.approx([0.005, 0.01, 0.01, 0.01 * 91 / 180, 0.01 / 180])
    assert log[300]["loss"] < 1.5 < 4 < log[1]["loss"] < 8
    assert all(entry["tokens_per_second"] > 0 for entry in log.values())
    assert get_backend(task.backend).environment.version in task.manifest(trained).provenance.versions.values()


def test_an_average_that_wins_is_shipped_and_a_child_inherits_the_architecture(task, tmp_path, monkeypatch):
    """Each validation scores higher than the one before, and the average is validated last."""
    rising = count(1.0)
    monkeypatch.setattr(Validator, "score", lambda *_: (next(rising), None))
    model, child = tmp_path / "model", tmp_path / "child"
    more_weights = {"fairseq": ["--layernorm-embedding"], "opennmt": ["-add_qkvbias"]}[task.backend]
    task.train(model, {"validate_every": 2, "average_checkpoints": 2}, steps=4, backend_args=more_weights)
    assert task.manifest(model).result.averaged_steps == [2, 4]
    parts = [model / "work" / task.backend / "checkpoints" / f"step-{step}.pt" for step in (2, 4)]
    run_inside(task, "python", "-c", MEAN, model / "weights" / "model.pt", *parts)

    task.train(child, steps=1, parent=model)
    assert task.manifest(child).result.architecture_args == more_weights
    sizes = [(folder / "ctranslate2" / "model.bin").stat().st_size for folder in (model, child)]
    assert sizes[0] == sizes[1]


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads /proc")
def test_signals_leave_no_child_and_the_run_resumes_exactly(task, trained, tmp_path):
    model = tmp_path / "model"
    command = task.command(model, "--steps", 300, validate_every=50, average_checkpoints=2)
    gentle = {"fairseq": signal.SIGINT, "opennmt": signal.SIGTERM}[task.backend]  # both share the code that they reach
    for number, step in (gentle, 20), (signal.SIGKILL, 160):
        with subprocess.Popen([*COMMAND, *map(str, command)], stderr=subprocess.PIPE) as run:
            wait_for(lambda step=step: any(entry["step"] >= step for entry in task.metrics(model)), 300)
            assert processes_in(model)
            for pid in family(run.pid) if number == signal.SIGTERM else [run.pid]:  # a scheduler warns them all
                os.kill(pid, number)
            assert b"Traceback" not in run.communicate()[1] and run.returncode in (-number, 128 + number)
        wait_for(lambda: not processes_in(model), 5)
    assert "resumed" in mtkit(*command).err
    exports = [(folder / "ctranslate2" / "model.bin").read_bytes() for folder in (model, trained)]
    assert exports[0] == exports[1]
    steps = [entry["step"] for entry in task.metrics(model)]
    assert steps == sorted(set(steps))


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads /proc")
def test_two_processes_transfer_to_several_languages_and_save_on_sigterm(task, trained, tmp_path):
    """One job shows all this, as each start of a toolkit takes seconds. A lone process then finishes it."""
    pytest.importorskip("torch")
    rows = random.Random(1).sample(list(combinations(range(10), 5)), 250)  # always rising: order is slow to learn
    said = {code: [" ".join(words[n] for n in row) for row in rows] for code, words in NUMBERS.items()}
    for name, code, part in ("de", "de", slice(20, None)), ("cs", "cs", slice(20, None)), ("dev", "de", slice(20)):
        write(tmp_path / name, "".join(f"{a}\t{b}\n" for a, b in zip(said["en"][part], said[code][part], strict=True)))
    model, settings = tmp_path / "model", ["batch_tokens=384", "accumulate=1", "learning_rate=0.01", "warmup_steps=10"]
    command = ["train", "en", "de", "./de", "--corpus", "./cs,langs=en-cs", "--bidirectional", "--dev", "./dev"]
    command += ["-o", "model", "--backend", task.backend, "--parent", str(trained), "--steps", "400"]
    command += [f"--set={setting}" for setting in (*settings, "dropout=0", "device=cpu", "threads=1")]
    with subprocess.Popen([*TORCHRUN, *command], cwd=tmp_path, stderr=subprocess.PIPE) as run:
        wait_for(lambda: run.poll() or any(entry["step"] >= 10 for entry in task.metrics(model)), 300)
        assert len(processes_in(model)) == 2, run.kill() or run.communicate()[1].decode()
        for pid in (everyone := family(run.pid)):
            os.kill(pid, signal.SIGTERM)
        assert b"mtkit train: on rank" not in run.communicate(timeout=25)[1]  # after 30 it would kill what is left
    wait_for(lambda: not any(map(alive, everyone)), 5)
    saved = json.loads((model / "work" / task.backend / "record.json").read_text())["step"]
    assert task.metrics(model)[-1]["step"] <= saved < 400
    assert "resumed" in mtkit(*command, cwd=tmp_path).err
    assert 0 < task.manifest(model).provenance.lineage[-1].rows_kept < 1
    for source, target in ("en", "de"), ("en", "cs"), ("de", "en"), ("cs", "en"):
        lines = Translator(model, source, target).translate(said[source][:20], beam=1)
        assert set(" ".join(lines).split()) <= set(NUMBERS[target])  # the tag is obeyed, with the child's own pieces
        assert corpus_score("chrf", lines, said[target][:20], target) > 75  # other lines' translations score 45


def test_a_child_starts_from_its_parent_stops_early_and_keeps_its_best(task, trained, tmp_path, caplog, monkeypatch):
    """Heavy dropout makes it worse with every step. It trains as if in the user's own environment."""
    settings = {"schedule": "constant", "learning_rate": 0.004, "warmup_steps": 0, "dropout": 0.8}
    settings |= {"metric": "chrf", "validate_every": 3, "patience": 5}
    child, own = tmp_path / "child", get_backend(task.backend).environment.folder
    monkeypatch.setattr(logging.getLogger("mtkit"), "handlers", [caplog.handler])
    log = task.train(child, settings, steps=100, parent=trained, python=own)[1:]
    assert "unpickles" in caplog.text
    assert log[0]["step"] == 1 and {entry["rate"] for entry in log} == {0.004}
    assert log[0]["loss"] > 2 * task.metrics(trained)[-1]["loss"]  # its own dropout, not the parent's
    best = max(log, key=lambda entry: entry["dev_score"] or 0)
    assert log[-1]["step"] == best["step"] + 15 and log[-1]["dev_score"] < best["dev_score"] > 70
    sources, references = zip(*task.dev, strict=True)
    found = Translator(child).translate(sources, beam=1, split=False, protect=False)
    assert corpus_score("chrf", found, references, "fr") == pytest.approx(best["dev_score"])


def test_finetune_blends_and_judges_and_backtranslate_runs(task, trained, tmp_path):
    """The new domain says "été" for six."""
    shifted = [
        line.replace("six", "été").partition("\t")[2] for line in (task.folder / "train.tsv").read_text().splitlines()
    ]
    sources = [line.partition("\t")[0] for line in (task.folder / "train.tsv").read_text().splitlines()]
    pairs = [pair for pair in zip(sources, shifted, strict=True) if "six" in pair[0]]
    asked = Adaptation(str(trained), Source.of(pairs[40:]), tmp_path / "new", Source.of(pairs[:40]), steps=40)
    _, verdict = finetune(replace(asked, general_dev=Source.of(task.dev), settings={"threads": 1}))
    assert verdict.better and verdict.comparisons[2].change < 0 and 0 < verdict.blend <= 1
    rows = mtkit("backtranslate", asked.output, stdin="one six two\n\nfour five three\n").lines
    assert [row.split("\t")[1] for row in rows] == ["one six two", "four five three"] and "été" in rows[0]


def test_it_translates_simultaneously(task, trained):
    waiting, offline = mtkit("stream-eval", trained, task.folder / "dev.tsv", "--k", 3, "--json").json
    assert (waiting["k"], offline["k"]) == (3, None) and waiting["al"] < offline["al"] and waiting["bleu"] > 50


def test_the_schedule_and_the_export_fit_the_time(task, trained, tmp_path):
    seconds = 14 + 1.5 * task.metrics(trained)[0]["seconds"]  # longer where the toolkit starts slowly
    started = time.monotonic()
    log = task.train(tmp_path / "model", {"warmup_steps": 5}, minutes=seconds / 60)
    assert 0.5 * seconds < time.monotonic() - started < 1.1 * seconds
    assert log[-1]["rate"] < 0.003 and (tmp_path / "model" / "ctranslate2" / "model.bin").exists()


def test_arguments_reach_the_toolkit_and_may_bring_its_own_schedule(task, tmp_path):
    arguments = {
        "fairseq": "--lr-scheduler inverse_sqrt --warmup-updates=4 --warmup-init-lr 0",
        "opennmt": "-decay_method rsqrt -warmup_steps=4 -learning_rate 0.02",
    }
    settings = {"norm": "post"} if task.backend == "fairseq" else {}
    for steps in (40, 60):  # a finished job can be lengthened
        log = task.train(tmp_path / "model", settings, steps=steps, backend_args=arguments[task.backend].split())
        assert log[-1]["rate"] == pytest.approx(0.01 * (4 / steps) ** 0.5, rel=0.02)
    assert [entry["step"] for entry in log[-4:]] == [30, 40, 50, 60]


def test_a_failure_names_its_cause_and_log_and_leaves_the_folder_free(task, tmp_path):
    command = task.command(tmp_path / "model", "--steps", 1, "--backend-arg=--no-such-option")
    (message,) = mtkit(*command, status=1, env=os.environ | {"TMPDIR": str(tmp_path)}).err.splitlines()
    cause, log = message.split("; the log is ")
    assert cause == f"mtkit train: {task.backend} failed: unrecognized arguments: --no-such-option"
    assert "usage:" in Path(log).read_text() and not (tmp_path / "model").exists()


def test_a_batch_that_does_not_fit_in_memory_ends_the_run_with_the_remedy(task, tmp_path):
    """Here the toolkit's torch fails as it does on a full GPU."""
    write(tmp_path / "sitecustomize.py", FULL_GPU)
    own = get_backend(task.backend).environment.folder  # only a Python of the user's choice is given PYTHONPATH
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path)}
    command = task.command(tmp_path / "model", "--steps", 5, "--python", own)
    message = mtkit(*command, status=1, env=variables, timeout=120).err
    assert f"{task.backend} failed: out of memory; lower batch_tokens and raise accumulate" in message


def test_divergence_stops_the_run_and_keeps_a_checkpoint(task, tmp_path):
    with pytest.raises(JobError, match=r"diverged at step \d+ .*learning_rate 1e\+06 .*checkpoint is intact"):
        task.train(tmp_path / "model", {"learning_rate": 1e6, "warmup_steps": 10**8, "weight_decay": 0}, steps=10**4)
    work = tmp_path / "model" / "work" / task.backend
    assert (work / "checkpoints" / f"step-{json.loads((work / 'record.json').read_text())['step']}.pt").exists()
    assert not (tmp_path / "model" / "ctranslate2").exists()


def test_an_option_that_would_do_nothing_is_refused(task, tmp_path):
    option = {"fairseq": "--lr=0.1", "opennmt": "--learning_rate=0.1"}[task.backend]
    with pytest.raises(UsageError, match="use --set learning_rate="):
        task.train(tmp_path / "model", steps=1, backend_args=[option])
    assert not (tmp_path / "model").exists()


def test_a_dry_run_needs_no_toolkit(task, tmp_path):
    command = task.command(tmp_path / "model", "--dry-run", "--backend-arg", "--mine 'a b'")
    printed = mtkit(*command, env=os.environ | {"MTKIT_CACHE": str(tmp_path / "cache")}).out
    size = {"fairseq": "--encoder-embed-dim 32", "opennmt": "hidden_size: 32"}[task.backend]
    assert "# Data" in printed and size in printed and "--mine 'a b'" in printed
    assert not (tmp_path / "model").exists()
