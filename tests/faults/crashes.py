"""Stop commands by kill -9, Ctrl-C and a full disk, and check what they leave. Prints a line of JSON for each.

Run from tests/:  python -m faults.crashes FOLDER [JOB ...] [--kills N] [--steps N] [--interrupts N] [--disks N]

Each run is a fork of a process that has done the job once, so no stop is wasted on imports. Needs Linux.
"""

import argparse
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

from chat_server import chat_server
from faults import stage
from faults.stage import LOCAL, TINY, TRAIN

from mtkit.errors import MtkitError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.translator import Translator
from mtkit.streams import parallel

MONO = "--mono en={in}/medium.en --mono fr={in}/medium.fr"
FINETUNE = f"{{in}}/small.tsv --dev {{in}}/dev.tsv {LOCAL} --steps 8 -o model"
JOBS = {
    "clean": "clean {in}/large.tsv -j 2 -o en -o fr --rejects rejects",
    "langid": "langid en fr {in}/large.tsv -j 2 -o kept.tsv.gz",
    "ratio-filter": "ratio-filter {in}/large.tsv -j 2 -o kept.tsv --rejects rejects",
    "tokenize": "tokenize en fr {in}/large.tsv -j 2 -o tokens.tsv",
    "truecase": "truecase {in}/casing {in}/casing {in}/large.tsv -j 2 -o cased.tsv",
    "encode": "encode {in}/codes {in}/large.tsv -j 2 -o pieces.tsv",
    "dedup": "dedup {in}/large.tsv --memory 1 -j 2 -o distinct.tsv",
    "shuffle": "shuffle {in}/large.tsv --memory 1 -o shuffled.tsv",
    "split": "split {in}/large.tsv --dev-size 100 --test-size 100 -o parts",
    "convert": "convert {in}/medium.tsv --langs en,fr -o memory.tmx.gz",
    "spm-train": "spm-train {in}/medium.tsv --vocab-size 500 -j 1 -o spm.model",
    "bpe-train": "bpe-train {in}/medium.tsv --merges 300 -o codes",
    "pair-train": "pair-train en fr {in}/medium.tsv --max-pairs 1000 -o pairs",
    "translate": "translate {in}/native {in}/text.en --beam 1 -j 1 -o out.fr",
    "backtranslate": "backtranslate {in}/native {in}/text.en --any-language -j 1 -o made.tsv --rejects rejects",
    "train": f"{TRAIN} {TINY} --steps 12 --set validate_every=4 -o model",
    "train-phrase": f"{TRAIN} --backend phrase --steps 2 -o model",
    "train-mono": f"{TRAIN} {TINY} --steps 4 --mono fr={{in}}/medium.fr -o model",
    "finetune": f"finetune {{in}}/native {FINETUNE}",
    "tune": f"tune en fr {{in}}/small.tsv --dev {{in}}/dev.tsv {TINY} --trials 3 --trial-steps 4 -o search",
    "embed-train": "embed-train {in}/medium.tsv --dim 16 --epochs 2 -o words.vec",
    "embed-map": "embed-map {in}/one.vec {in}/other.vec --start identical -o mapped",
    "unsupervised": f"train en fr --unsupervised {MONO} --backend phrase --steps 1 -o model",
    "check": "check {in}/large.tsv -j 2 -o kept.tsv --rejects rejects",
    "documents": "translate {in}/phrase {in}/site -j 1 -o site",
    "terminology": "translate {in}/phrase {in}/text.en --glossary {in}/terms.tsv --tm {in}/medium.tsv -j 1 -o out.fr",
    "language-model": "translate openai:any {in}/medium.en --from en --to fr --base-url {server} -o out.fr",
    "train-auto": f"{stage.MODELS['auto']} -o model",
    "finetune-pretrained": f"finetune {{in}}/pretrained {FINETUNE}",
    "distill": f"{stage.MODELS['student']} -o model",
    "export-ctranslate2": "export {in}/sinusoidal --format ctranslate2 -o exported",
    "export-argos": "export {in}/sinusoidal --format argos -o exported.argosmodel",
    "export-transformers": "export {in}/sinusoidal --format transformers -o exported",
}
# Other processes do the work of these, so their stops are timed by the wall clock.
DELEGATED_JOBS = {
    "fairseq": f"{TRAIN} {TINY} --backend fairseq --steps 60 --set validate_every=20 -o model",
    "opennmt": f"{TRAIN} {TINY} --backend opennmt --steps 60 --set validate_every=20 -o model",
    **{
        f"cluster-{name}": f"{JOBS[name].replace('-j 2', '')} --cluster local:2"
        for name in ("clean", "dedup", "shuffle")
    },
    "cluster-backtranslate": f"{JOBS['backtranslate'].replace('-j 1', '')} --cluster local:2",
}
JOBS |= DELEGATED_JOBS
CACHING_JOBS = ("terminology", "language-model")
# These contain times, or grow during the job. A model is checked by loading it.
TIMED = ("model.json", "metrics.jsonl", "learning-curve.svg", "record.json", "state.json", "trials.json", "ranking.txt")
TIMED += ("verdict.json", "verdict.svg")
TIMED_SUFFIXES = (".log", ".pt")  # a toolkit's log and checkpoints; its exported model is compared
CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate")
IN_A_ROW = 5  # stops, before a rerun is left to finish
PAGE = resource.getpagesize()
TIMEOUT = 300  # seconds


class Trials:
    def __init__(self, name, folder, seed, may_mount, server):
        self.may_mount, self.is_delegated = may_mount, name in DELEGATED_JOBS
        self.words = stage.arguments(f"{JOBS[name]} -q".replace("{server}", server), folder)
        self.root = Path(tempfile.mkdtemp(dir=folder))
        self.work_dir, self.errors = self.root / "disk", self.root / "errors"
        self.rng, self.faults, self.done = random.Random(f"{name} {seed}"), Counter(), Counter()
        self.resumable = self.words[0] in ("train", "finetune", "tune", "distill")
        self.reset()
        tempfile.tempdir = str(self.work_dir / "tmp")
        # The indices and the journals of these are in the cache, which must be on the same disk and be checked too.
        self.environment = {"MTKIT_CACHE": str(self.work_dir / "cache")} if name in CACHING_JOBS else {}
        parallel.WARM_UP = -1  # workers at once
        if self.command():
            raise RuntimeError(f"{name} fails undisturbed")
        self.expected, self.size = (
            self.state(),
            sum(file.stat().st_size for file in stage.files(self.work_dir).values()),
        )
        self.reset()
        self.seconds, self.changes = self.measure()

    def command(self):
        with patch.dict(os.environ, self.environment):
            return stage.command(self.words, self.work_dir)

    def reset(self):
        for entry in list(self.work_dir.glob("*")):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        (self.work_dir / "tmp").mkdir(parents=True)

    def state(self):
        found = {
            name: file.name in TIMED or file.suffix in TIMED_SUFFIXES or file.read_bytes()
            for name, file in stage.files(self.work_dir).items()
        }
        return found | {str(path.relative_to(self.work_dir)): True for path in self.work_dir.rglob(".*")}

    def measure(self):
        """How long the command takes by its clock, and how many changes it makes to folders."""

        def run():
            changes, started = count(), time.monotonic()
            sys.addaudithook(lambda event, _: event in CHANGES and next(changes))
            self.command()
            (self.root / "cost").write_text(json.dumps([self.elapsed(os.getpid(), started), next(changes)]))

        stage.wait(stage.fork(run, self.errors))
        self.reset()
        return json.loads((self.root / "cost").read_text())

    def elapsed(self, pid, started):
        return time.monotonic() - started if self.is_delegated else time.clock_gettime(~pid << 3 | 2)  # its CPU clock

    def run(self, number=None, *, seconds=None, change=None, max_file_size=None):
        """The exit status. The signal comes after so much time, or just before that change to a folder."""

        def run():
            changes, own = count(), os.getpid()

            def listen(event, _):
                if event in CHANGES and next(changes) == change and os.getpid() == own:
                    os.kill(own, number)

            if change is not None:
                sys.addaudithook(listen)
            if max_file_size:
                resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
            return self.command()

        pid, started = stage.fork(run, self.errors), time.monotonic()
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            with suppress(OSError):
                if seconds is not None and self.elapsed(pid, started) >= seconds:
                    (os.killpg if number == signal.SIGINT else os.kill)(pid, number)  # Ctrl-C goes to the group
                    seconds = None
            if time.monotonic() > started + TIMEOUT:
                self.faults["hangs"] += 1
                os.killpg(pid, signal.SIGKILL)
            time.sleep(0.002 if seconds else 0.02)
        self.check_processes()
        if "Traceback" in (stderr := self.errors.read_text()):
            self.faults[f"a traceback: {stderr[-700:]}"] += 1
        return os.waitstatus_to_exitcode(ended[1])

    def check_processes(self):
        limit = time.monotonic() + 10
        while alive := _processes_in(self.work_dir):
            if time.monotonic() > limit:
                self.faults["a stray process"] += 1
                for pid in alive:
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)

    def check_stopped(self, cause, must_clean_up):
        """Every visible file must be complete, and a process that had the opportunity must have cleaned up."""
        for name, content in self.state().items():
            parts = Path(name).parts
            if name not in self.expected and any(part.startswith(".") for part in parts):  # an export has one
                if must_clean_up and not name.endswith(".journal"):
                    self.faults[f"{cause} leaves {_plain(name)}"] += 1
            elif not (self.resumable or name.startswith("cache/journal/")) and content != self.expected.get(name):
                self.faults[f"{cause} leaves {name} damaged"] += 1
        if (manifest := self.work_dir / "model/model.json").exists() and json.loads(manifest.read_bytes())["finished"]:
            try:
                Translator(manifest.parent, options=RuntimeOptions(threads=1)).check(SearchOptions())
            except MtkitError as error:
                self.faults[f"{cause} leaves a finished model that fails: {error}"] += 1

    def finish(self, cause, status=None):
        if (self.run() if status is None else status) != 0:
            self.faults[f"after {cause} a rerun fails: {self.errors.read_text()[-300:]}"] += 1
        else:
            found = self.state()
            for name in sorted(name for name in {*found, *self.expected} if found.get(name) != self.expected.get(name)):
                problem = "differs" if name in self.expected else "is left"
                self.faults[f"after {cause} and a rerun, {_plain(name)} {problem}"] += 1
        self.done["reruns"] += 1
        self.reset()

    def stop(self, cause, times, number, by_change=False):
        """A stop that comes too late does not count."""
        row, pace = 0, 1.0
        for _ in range(5 * times):
            if self.done[cause] == times:
                break
            share = self.rng.random() * pace
            moment = {"change": int(share * self.changes)} if by_change else {"seconds": share * self.seconds}
            if (status := self.run(number, **moment)) in (-number, 128 + number):
                self.done[cause] += 1
                self.check_stopped(cause, must_clean_up=number == signal.SIGINT)
                row, pace, status = row + 1, pace * (0.75 if self.resumable else 1), None
                if row < IN_A_ROW and self.done[cause] < times:
                    continue
            self.finish(cause, status)
            row, pace = 0, 1.0

    def fill(self, times):
        for number in range(times):
            room = int(self.size * (number + self.rng.random()) / times * 0.95)
            with self.disk(room) as mounted:
                self.reset()
                status = self.run(max_file_size=None if mounted else 300 + room // 4)
                stderr = self.errors.read_text()
                if status and (
                    status != 1 or stderr.count("\n") != 1 or not ("space" in stderr or "too large" in stderr)
                ):
                    self.faults[f"a full disk gives status {status} and: {stderr[-300:]}"] += 1
                self.done["full disk" if mounted else "file limit"] += bool(status)
                self.check_stopped("a full disk", must_clean_up=True)
                if mounted:
                    subprocess.run(["mount", "-o", "remount,size=200m", self.work_dir], check=True)
                self.finish("a full disk")

    @contextmanager
    def disk(self, size):
        """A file system of this size, if we may mount one."""
        mount = ["mount", "-t", "tmpfs", "-o", f"size={(size // PAGE + 1) * PAGE}", "tmpfs", self.work_dir]
        mounted = self.may_mount and not subprocess.run(mount, capture_output=True).returncode
        try:
            with tempfile.TemporaryFile(dir=self.work_dir, buffering=0) as ballast:  # a tmpfs has a page at the least
                ballast.write(bytes(PAGE))
                yield mounted
        finally:
            if mounted:
                subprocess.run(["umount", "--lazy", self.work_dir], check=True)


def _processes_in(folder):
    """All that a command starts inherit its working folder, even in a session of their own."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found.append(int(process.name))
    return found


def _plain(name):
    """Without the random part of a draft's name, so that equal faults are counted together."""
    return "/".join(part[:6] + part[15:] if part.startswith(".part-") else part for part in Path(name).parts)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    for option, default in {"kills": 20, "steps": 10, "interrupts": 3, "disks": 3, "seed": 1}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--mount", action="store_true", help="fill a small tmpfs, in place of limiting a file's size")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with chat_server() as server:
        for name in arguments.jobs:
            tempfile.tempdir = None
            trials = Trials(name, arguments.folder.resolve(), arguments.seed, arguments.mount, server.url)
            trials.stop("kill -9", arguments.kills, signal.SIGKILL)
            trials.stop("kill -9 at a change", min(arguments.steps, trials.changes), signal.SIGKILL, by_change=True)
            trials.stop("Ctrl-C", arguments.interrupts, signal.SIGINT)
            trials.fill(arguments.disks)
            stage.print_result(job=name, seconds=round(trials.seconds, 2), done=+trials.done, faults=trials.faults)
            shutil.rmtree(trials.root)


if __name__ == "__main__":
    main()
