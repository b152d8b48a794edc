"""Damage files at random and read them. Each case must give a result or a one-line MtkitError.

Run from tests/:  python -m faults.fuzzing FOLDER [TARGET ...] [--cases N] [--first N]

The cases run in a fork with capped memory and time, which is started again after a crash. A case depends on its target
and its number alone. One line of JSON is printed for each target.
"""

import argparse
import json
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

from faults import damage, samples, stage

from mtkit.documents.languages import Direction
from mtkit.errors import MtkitError
from mtkit.filters.clean import Clean
from mtkit.filters.pairs.model import PairModel
from mtkit.filters.terminology import open_glossary, open_memory
from mtkit.formats.convert import convert
from mtkit.formats.document import Choices
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.translator import Translator
from mtkit.lexicon.vectors import Vectors, look_up
from mtkit.models.config import read_settings
from mtkit.recipes.documents import translate_with
from mtkit.recipes.project.report import report_page
from mtkit.recipes.tuning.space import Space
from mtkit.simultaneous.model import load_model
from mtkit.streams import Block, Source, run
from mtkit.text import subwords
from mtkit.text.casing import CasingModel, Truecaser

MEMORY, SECONDS = 2 << 30, 10  # for a case: beyond what the process had, and of CPU time
CONTROL = re.compile(r"[\0-\x1f\x7f-\x9f\ud800-\udfff]")
LINES = ["One two three.", "", "The é <bt> ▁ 河 unseen"]


def records(file):
    run(Clean(), Source(file), os.devnull, workers=1)


def document(file):
    langs = ("en",) if {".srt", ".pdf", ".sgm"} & set(file.suffixes) else ("en", "fr")
    report = convert(file, os.devnull, choices=Choices(langs))
    assert report.read == report.written + report.dropped.total(), "a record is not accounted for"


def translated_document(file):
    output = file.with_stem("translated")
    translate_with(lambda texts: [f"{text} é" for text in texts], file, output, Direction("en", "fr"))
    output.unlink()


def terminology(file):
    glossary, memory = open_glossary(file, ("en", "fr")), open_memory(file, ("en", "fr"))
    for line in (*LINES, "A river"):
        glossary.find(line)
        memory.find(line)


def pieces(file):
    model = subwords.load(file)
    assert len(model.decode(model.encode(LINES))) == len(model.encode(LINES, dropout=0.2)) == len(LINES)


def vectors(file):
    assert look_up(file, ["one", "unseen"]).shape == (2, Vectors.load(file).dimensions)


def model(folder):
    translator = Translator(folder, options=RuntimeOptions(threads=1))
    found = translator.search(LINES, SearchOptions(beam=2))
    assert len(found) == len(LINES) and all(isinstance(best.text, str) for best, *_ in found)
    if folder.name == "simultaneous":
        segmenter = load_model(translator).segmenter()
        (
            segmenter.ends_after(["one"]),
            segmenter.ends_before(["one"], "two"),
            segmenter.add_case_and_punctuation("one", True),
        )
    if folder.name in ("native", "format-1"):
        report_page([folder], "")


READERS = {
    **dict.fromkeys(("a.tsv", "a.tsv.gz", "a.tsv.xz", "a.tsv.bz2", "a.tsv.zst"), records),
    **dict.fromkeys(samples.DOCUMENTS, document),
    **{"codes": pieces, "spm": pieces, "en.vec": vectors, "en.bin": vectors},
    **dict.fromkeys(stage.DOCUMENTS, translated_document),
    **dict.fromkeys((f"terminology-{name}" for name in ("terms.tsv", "a.csv", "a.tmx", "a.tbx")), terminology),
    "a.vocabulary": subwords.read_vocabulary,
    "casing": lambda file: Truecaser(CasingModel.load(file))(LINES),
    "pairs": lambda file: PairModel.load(file).score(Block(stage.pairs(3).encode(), 2)),
    "config.toml": read_settings,
    "space.toml": Space.load,
    # With checksums, and without, as early versions wrote them.
    **dict.fromkeys(stage.MODELS, model),
    **dict.fromkeys((f"unsealed-{name}" for name in stage.MODELS), model),
    "format-1": model,
}


class Target:
    def __init__(self, name, folder):
        self.name, self.read, self.sealed = name, READERS[name], not name.startswith("unsealed-")
        self.original = samples.provide(folder, name.removeprefix("unsealed-").removeprefix("terminology-"))
        self.root = Path(tempfile.mkdtemp(dir=folder))
        self.copy, self.log = self.root / self.original.name, self.root / "log"
        self.outside = self.root / "outside"  # what a path or a link in a damaged folder leads to
        self.outside.mkdir()
        (self.outside / "secret").write_text("secret\n")
        self.touched = False
        self.read(self.original)  # must work, and loads what the cases need

    def corrupt(self, number):
        """Make the case, and say what was done."""
        rng = random.Random(f"{self.name} {number}")
        if not self.original.is_dir():
            self.copy.write_bytes(damage.content(self.original.name, self.original.read_bytes(), rng))
            return self.name
        shutil.rmtree(self.copy, ignore_errors=True)
        shutil.copytree(self.original, self.copy, ignore=shutil.ignore_patterns("work"))
        return damage.folder(self.copy, self.outside, rng, self.sealed)

    def outcome(self):
        self.touched = False
        try:
            self.read(self.copy)
            outcome = "result"
        except MtkitError as error:
            outcome = "a message with control characters" if CONTROL.search(str(error)) else "refused"
        except Exception as error:
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if "/mtkit/" in frame.filename]
            place = f" in {Path(own[-1].filename).name}:{own[-1].name}" if own else f": {error}"
            outcome = f"{type(error).__name__}{place}"
        return "a file outside the folder was touched" if self.touched else outcome

    def serve(self, numbers):
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY, used + MEMORY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        warnings.simplefilter("ignore")
        sys.addaudithook(self.listen)
        with self.log.open("a", buffering=1) as log:
            for number in numbers:
                log.write(f"{json.dumps([number, self.corrupt(number), None])}\n")
                signal.setitimer(signal.ITIMER_PROF, SECONDS)
                signal.alarm(10 * SECONDS)  # waiting takes no CPU time
                log.write(f"{json.dumps([number, None, self.outcome()])}\n")

    def listen(self, event, arguments):
        """Python's own file calls. Files that a native library opens are not seen."""
        if event == "open" and self.original.is_dir():
            with suppress(TypeError, ValueError, OSError):
                outside = Path(os.path.realpath(arguments[0])).is_relative_to(self.outside)
                # A folder in a cache is all links: its manifest is read, and then what must match a checksum.
                allowed = Path(arguments[0]).name == "model.json" or sys._getframe(2).f_code.co_name == "_checksum"
                self.touched |= outside and not allowed

    def fuzz(self, numbers):
        counts, faults, left = Counter(), {}, numbers
        while left:
            self.log.write_text("")
            status = stage.wait(stage.fork(lambda left=left: self.serve(left), self.root / "errors"))
            lines = list(map(json.loads, self.log.read_text().splitlines()))
            if status == 70:
                raise RuntimeError((self.root / "errors").read_text()[-2000:])
            if status:
                slow = -status in (signal.SIGPROF, signal.SIGALRM)
                lines.append([None, None, "hangs" if slow else f"crashes with status {status}"])
            for (number, what, _), (_, _, outcome) in zip(lines[::2], lines[1::2], strict=True):
                counts[outcome if outcome in ("result", "refused") else "faults"] += 1
                if outcome not in ("result", "refused"):
                    faults.setdefault(outcome, f"case {number}: {what}")
            left = range(number + 1, numbers.stop)
        stage.print_result(target=self.name, cases=len(numbers), counts=counts, faults=faults)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("targets", nargs="*", default=list(READERS))
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--keep", action="store_true", help="leave each target's last case in the folder")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.environ["MTKIT_CACHE"] = str(options.folder.resolve() / "cache")
    for name in options.targets:
        target = Target(name, options.folder.resolve())
        target.fuzz(range(options.first, options.first + options.cases))
        if not options.keep:
            shutil.rmtree(target.root)


if __name__ == "__main__":
    main()
