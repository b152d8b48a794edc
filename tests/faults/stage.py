"""Tiny inputs and models, and the real command line run within this process or a fork of it."""

import io
import json
import os
import random
import shutil
import sys
import traceback
from contextlib import chdir, redirect_stdout
from pathlib import Path

from documents import samples

from mtkit import cli

ENGLISH = "one two three four five six seven eight nine ten river house bread window morning garden".split()  # noqa: SIM905
FRENCH = "un deux trois quatre cinq six sept huit neuf dix rivière maison pain fenêtre matin jardin".split()  # noqa: SIM905
LOCAL = "--set threads=1 --set device=cpu --set precision=fp32"
TINY = f"{LOCAL} --set encoder_layers=1 --set decoder_layers=1 --set width=16 --set batch_tokens=128"
TINY += " --set max_length=16 --set feed_forward=16 --set heads=2"
TRAIN = "train en fr {in}/small.tsv --dev {in}/dev.tsv"
MODELS = {
    "native": f"{TRAIN} {TINY} --steps 2 --set tokenize=true --set truecase=true",
    "child": f"train fr en {{in}}/dev.tsv --dev {{in}}/other.tsv {LOCAL} --steps 2 --parent {{in}}/native",
    "recurrent": f"{TRAIN} {TINY} --steps 2 --set architecture=lstm --set subwords=bpe",
    "simultaneous": f"{TRAIN} {TINY} --steps 2 --simultaneous",
    "phrase": f"{TRAIN} --backend phrase --steps 1",
    "auto": "train en fr {in}/few.tsv --dev {in}/small.tsv --set threads=1",
    "student": f"distill {{in}}/phrase {{in}}/medium.en {TINY} --steps 2",
}
DOCUMENTS = {
    **{name.replace("a.", "page."): text.encode() for name, text in samples.SAMPLES.items()},
    "page.po": samples.CATALOGUE.encode(),
    "page.xlf": samples.XLIFF_1.encode(),
    "page.xliff": samples.XLIFF_2.encode(),
    "page.docx": samples.word_file(samples.PARAGRAPHS),
}


def pairs(count, seed=0, kinds=1):
    """Lines of pairs, from `kinds` variants of each word; the first words are the commonest."""
    rng, marks = random.Random(seed), ["", *(a + b for a in "bcdfglmnprst" for b in "aeiou")][:kinds]
    words = [(english + mark, french + mark) for mark in marks for english, french in zip(ENGLISH, FRENCH, strict=True)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    rows = (zip(*rng.choices(words, weights, k=rng.randint(3, 7)), strict=True) for _ in range(count))
    return "".join("\t".join(" ".join(side).capitalize() + "." for side in row) + "\n" for row in rows)


def side(text, column):
    return "".join(line.split("\t")[column] + "\n" for line in text.splitlines())


def vectors(seed):
    """The same space for each seed, but for some noise."""
    space, noise = random.Random(0), random.Random(seed)
    rows = (" ".join(f"{space.gauss(0, 1) + noise.gauss(0, 0.1):.3f}" for _ in range(24)) for _ in range(500))
    return "".join(f"word{number} {row}\n" for number, row in enumerate(rows))


def provide(folder, name):
    """Make an input, unless it is there."""
    texts = {
        "small.tsv": lambda: pairs(300),
        "few.tsv": lambda: pairs(20, 8),
        "terms.tsv": lambda: "en\tfr\nriver\tfleuve\nbread\tbaguette\n",
        "dev.tsv": lambda: pairs(8, 1),
        "other.tsv": lambda: pairs(8, 2),
        "medium.tsv": lambda: pairs(3000, 3, 20),
        "large.tsv": lambda: pairs(20_000, 4, 20) * 5,
        "text.en": lambda: "".join(side(pairs(8, seed), 0) + "\n" * 1500 for seed in range(3)),  # three windows
        "one.vec": lambda: vectors(1),
        "other.vec": lambda: vectors(2),
        "medium.en": lambda: side(pairs(1500, 6, 4), 0),
        "medium.fr": lambda: side(pairs(1500, 7, 4), 1),
    }
    made = {
        **MODELS,
        "sinusoidal": f"{TRAIN} {TINY} --steps 2 --set positions=sinusoidal",
        "en.vec": "embed-train {in}/medium.en --dim 16 --min-count 1",
        "en.bin": "embed-train {in}/dev.tsv --type fasttext --dim 4 --min-count 1",
        "casing": "truecase-train {in}/medium.en",
        "codes": "bpe-train {in}/small.tsv --merges 40",
        "spm": "spm-train {in}/small.tsv --vocab-size 320",
        "pairs": "pair-train en fr {in}/medium.tsv --max-pairs 1000",
    }
    if not (path := folder / name).exists():
        if name in texts:
            path.write_text(texts[name](), encoding="utf-8")
        elif name == "site":
            path.mkdir()
            for file, data in DOCUMENTS.items():
                (path / file).write_bytes(data)
        elif name == "pretrained":
            shutil.copytree(Path(__file__).parents[1] / "format-1/pretrained", path)
        elif command(arguments(f"{made[name]} -q -o {name}", folder), folder):
            raise RuntimeError(f"cannot make {name}")
    return path


def arguments(line, inputs):
    """The words of a command line, in which {in}/NAME stands for an input."""
    parts = (word.partition("{in}/") for word in line.split())
    return [f"{before}{provide(inputs, name)}" if found else before for before, found, name in parts]


def command(words, folder):
    """The exit status of `mtkit WORDS` in this folder."""
    sys.argv = ["mtkit", *words]
    with chdir(folder), redirect_stdout(io.StringIO()):
        try:
            cli.main()
        except SystemExit as leaving:
            return leaving.code or 0
    return 0


def fork(function, errors=None):
    """Start a process, in a session of its own, that exits with what the function returns."""
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    status = 70
    try:
        os.setsid()
        if errors:
            os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        status = function() or 0
    except KeyboardInterrupt:  # before the command or after it
        status = 130
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def wait(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def print_result(**result):
    """A line of JSON, on the standard output that the process began with."""
    os.write(_OUTPUT, f"{json.dumps(result)}\n".encode())


def files(folder):
    return {str(file.relative_to(folder)): file for file in sorted(Path(folder).rglob("*")) if not file.is_dir()}


_OUTPUT = os.dup(1)
