"""Stop commands by kill -9, Ctrl-C and a full disk, and judge what they leave. It prints a line of JSON for each.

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

from faults import stage
from faults.stage import LOCAL, TINY, TRAIN

from mtkit.backends.interface import Decoding
from mtkit.errors import MtkitError
from mtkit.models.loading import open_translator
from mtkit.streams import parallel

MONO = "--mono en={in}/medium.en --mono fr={in}/medium.fr"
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
    "finetune": f"finetune {{in}}/native {{in}}/small.tsv --dev {{in}}/dev.tsv {LOCAL} --steps 8 -o model",
    "tune": f"tune en fr {{in}}/small.tsv --dev {{in}}/dev.tsv {TINY} --trials 3 --trial-steps 4 -o search",
    "embed-train": "embed-train {in}/medium.tsv --dim 16 --epochs 2 -o words.vec",
    "embed-map": "embed-map {in}/one.vec {in}/other.vec --start identical -o mapped",
    "unsupervised": f"train en fr --unsupervised {MONO} --backend phrase --steps 1 -o model",
}
# These hold times, or grow as the job goes on; whether a model is whole is judged by loading it.
TIMED = ("model.json", "metrics.jsonl", "learning-curve.svg", "record.json", "trials.json", "ranking.txt")
CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate")
IN_A_ROW = 5  # stops, before a rerun is left to finish
PAGE = resource.getpagesize()
PATIENCE = 300  # seconds


class Trials:
    def __init__(self, name, folder, seed, may_mount):
        self.may_mount = may_mount
        self.words = stage.arguments(f"{JOBS[name]} -q", folder)
        self.home = Path(tempfile.mkdtemp(dir=folder))
        self.place, self.errors = self.home / "disk", self.home / "errors"
        self.draw, self.faults, self.done = random.Random(f"{name} {seed}"), Counter(), Counter()
        self.resumable = self.words[0] in ("train", "finetune", "tune")
        self.reset()
        tempfile.tempdir = str(self.place / "tmp")
        parallel.WARM_UP = -1  # workers at once
        if stage.command(self.words, self.place):
            raise RuntimeError(f"{name} fails undisturbed")
        self.expected, self.size = self.state(), sum(file.stat().st_size for file in stage.files(self.place).values())
        self.reset()
        self.seconds, self.changes = self.measure()

    def reset(self):
        for entry in list(self.place.glob("*")):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        (self.place / "tmp").mkdir(parents=True)

    def state(self):
        found = {name: file.name in TIMED or file.read_bytes() for name, file in stage.files(self.place).items()}
        return found | {str(path.relative_to(self.place)): True for path in self.place.rglob(".*")}

    def measure(self):
        """The CPU time of the command's own process, and how many changes it makes to folders."""

        def run():
            changes = count()
            sys.addaudithook(lambda event, _: event in CHANGES and next(changes))
            stage.command(self.words, self.place)
            (self.home / "cost").write_text(json.dumps([time.process_time(), next(changes)]))

        stage.wait(stage.fork(run, self.errors))
        self.reset()
        return json.loads((self.home / "cost").read_text())

    def run(self, number=None, *, seconds=None, change=None, largest=None):
        """The exit status. The signal comes after so much CPU time, or just before that change to a folder."""

        def run():
            changes, own = count(), os.getpid()

            def listen(event, _):
                if event in CHANGES and next(changes) == change and os.getpid() == own:
                    os.kill(own, number)

            if change is not None:
                sys.addaudithook(listen)
            if largest:
                resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
            return stage.command(self.words, self.place)

        pid, limit = stage.fork(run, self.errors), time.monotonic() + PATIENCE
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            with suppress(OSError):
                if seconds is not None and time.clock_gettime(~pid << 3 | 2) >= seconds:  # that process's CPU clock
                    (os.killpg if number == signal.SIGINT else os.kill)(pid, number)  # a terminal tells all
                    seconds = None
            if time.monotonic() > limit:
                self.faults["hangs"] += 1
                os.killpg(pid, signal.SIGKILL)
            time.sleep(0.002 if seconds else 0.02)
        self.check_session(pid)
        if "Traceback" in (told := self.errors.read_text()):
            self.faults[f"a traceback: {told[-700:]}"] += 1
        return os.waitstatus_to_exitcode(ended[1])

    def check_session(self, session):
        limit = time.monotonic() + 10
        while alive := _members(session):
            if time.monotonic() > limit:
                self.faults["a stray process"] += 1
                for pid in alive:
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)

    def check_stopped(self, cause, tidy):
        """Whatever shows must be whole; and a process that could tidy up must have."""
        for name, content in self.state().items():
            parts = Path(name).parts
            if any(part.startswith(".") for part in parts):
                if tidy and not name.endswith(".journal"):
                    self.faults[f"{cause} leaves {_plain(name)}"] += 1
            elif not self.resumable and content != self.expected.get(name):
                self.faults[f"{cause} leaves {name} damaged"] += 1
        if (manifest := self.place / "model/model.json").exists() and json.loads(manifest.read_bytes())["finished"]:
            try:
                open_translator(str(manifest.parent), Decoding(threads=1))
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
            share = self.draw.random() * pace
            moment = {"change": int(share * self.changes)} if by_change else {"seconds": share * self.seconds}
            if (status := self.run(number, **moment)) in (-number, 128 + number):
                self.done[cause] += 1
                self.check_stopped(cause, tidy=number == signal.SIGINT)
                row, pace, status = row + 1, pace * (0.75 if self.resumable else 1), None
                if row < IN_A_ROW and self.done[cause] < times:
                    continue
            self.finish(cause, status)
            row, pace = 0, 1.0

    def fill(self, times):
        for number in range(times):
            room = int(self.size * (number + self.draw.random()) / times * 0.95)
            with self.disk(room) as mounted:
                self.reset()
                status = self.run(largest=None if mounted else 300 + room // 4)
                told = self.errors.read_text()
                if status and (status != 1 or told.count("\n") != 1 or not ("space" in told or "too large" in told)):
                    self.faults[f"a full disk gives status {status} and: {told[-300:]}"] += 1
                self.done["full disk" if mounted else "file limit"] += bool(status)
                self.check_stopped("a full disk", tidy=True)
                if mounted:
                    subprocess.run(["mount", "-o", "remount,size=200m", self.place], check=True)
                self.finish("a full disk")

    @contextmanager
    def disk(self, size):
        """A file system of this size, if we may mount one."""
        mount = ["mount", "-t", "tmpfs", "-o", f"size={(size // PAGE + 1) * PAGE}", "tmpfs", self.place]
        mounted = self.may_mount and not subprocess.run(mount, capture_output=True).returncode
        try:
            with tempfile.TemporaryFile(dir=self.place, buffering=0) as ballast:  # a tmpfs has a page at the least
                ballast.write(bytes(PAGE))
                yield mounted
        finally:
            if mounted:
                subprocess.run(["umount", "--lazy", self.place], check=True)


def _members(session):
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        with suppress(OSError):
            if os.getsid(pid) == session and ") Z " not in Path(f"/proc/{pid}/stat").read_text():
                found.append(pid)
    return found


def _plain(name):
    """Without the random part of a draft's name, so that like faults are counted together."""
    return "/".join(part[:6] + part[15:] if part.startswith(".part-") else part for part in Path(name).parts)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    for option, default in {"kills": 20, "steps": 10, "interrupts": 3, "disks": 3, "seed": 1}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--mount", action="store_true", help="fill a small tmpfs, in place of limiting a file's size")
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in asked.jobs:
        tempfile.tempdir = None
        trials = Trials(name, asked.folder.resolve(), asked.seed, asked.mount)
        trials.stop("kill -9", asked.kills, signal.SIGKILL)
        trials.stop("kill -9 at a change", min(asked.steps, trials.changes), signal.SIGKILL, by_change=True)
        trials.stop("Ctrl-C", asked.interrupts, signal.SIGINT)
        trials.fill(asked.disks)
        stage.tell(job=name, seconds=round(trials.seconds, 2), done=+trials.done, faults=trials.faults)
        shutil.rmtree(trials.home)


if __name__ == "__main__":
    main()
