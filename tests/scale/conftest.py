"""Every command that can distribute its work, on inputs of several blocks."""

import gzip
import json
import logging
import random
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT, write
from typer.main import get_command

from mtkit.cli import build
from mtkit.streams import Source

SHARDED = [
    "clean crawl.tsv --rejects rejects --drop-pattern ^Z --normalize-punctuation",
    "langid fr en crawl.tsv --rejects rejects",
    "langid text.fr",
    "ratio-filter text.fr text.en --rejects rejects",
    "pair-filter model.pairs crawl.tsv.gz --rejects rejects",
    "tokenize fr en text.fr text.en",
    "tokenize en text.en --moses -a",
    "detokenize fr text.fr",
    "detokenize en text.en --moses",
    "truecase model.case text.en",
    "detruecase text.en",
    "encode model/preprocessing/subwords.model text.en --dropout 0.2",
    "encode model.codes text.en",
    "decode model.codes text.en",
    "segment fr text.fr",
    "translate model numbers.en --nbest 2 --sample",
    "backtranslate model numbers.en --sample --noise --rejects rejects",
]
WHOLE = [
    "dedup crawl.tsv --against dev.tsv --rejects rejects",
    "shuffle text.fr text.en --seed 4",
    "pair-filter model.pairs crawl.tsv --share 0.5",
    "select dev.tsv text.en --scores",
    "select dev.tsv crawl.tsv --top 99",
]


def pytest_generate_tests(metafunc):
    for name, lines in ("sharded", SHARDED), ("spread", SHARDED + WHOLE):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, lines)


def invoke(line):
    name, *words = shlex.split(line)
    try:
        get_command(build(name)).main([name, *words], standalone_mode=False)
    finally:
        logging.disable(logging.NOTSET)  # --cluster silences the whole process


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    from mtkit.text.casing import train_truecasers
    from mtkit.text.subwords import BpeTrainer

    folder, rng = tmp_path_factory.mktemp("scale"), random.Random(1)
    shutil.copytree(ROOT / "tests/format-1/early-transformer", folder / "model")
    shutil.copy(ROOT / "tests/pairs/format-1.pairs", folder / "model.pairs")
    shutil.copy(ROOT / "examples/sample/dev.tsv", folder)
    crawl = (ROOT / "examples/sample/crawl.tsv").read_bytes() * 2
    write(folder / "crawl.tsv", crawl)
    write(folder / "crawl.tsv.gz", gzip.compress(crawl))
    pairs = [line.split("\t") for line in crawl.decode(errors="ignore").split("\n") if line.count("\t") == 1]
    write(folder / "text.fr", "\ufeff" + "".join(f"{source}\r\n" for source, _ in pairs))
    write(folder / "text.en", "\n".join(target or "-" for _, target in pairs))
    numbers = ["one", "two", "four", "five", "seven", "nine", "ten", "12"]
    write(folder / "numbers.en", "".join(" ".join(rng.sample(numbers, rng.randrange(3))) + "\n" for _ in range(4100)))
    train_truecasers(Source(folder / "text.en"), [folder / "model.case"])
    BpeTrainer(50).learn(Source(folder / "text.en").blocks())[0].save(folder / "model.codes")
    return folder


@pytest.fixture(scope="session")
def single_worker_results():
    return {}


@pytest.fixture
def do(inputs, single_worker_results, monkeypatch):
    """Run a command line in this process. With no options, in one worker and one block."""

    def run(line, options=""):
        if not options and line in single_worker_results:
            return single_worker_results[line]
        with monkeypatch.context() as patch:
            patch.chdir(inputs)
            if options:
                patch.setitem(Source.__init__.__kwdefaults__, "block_bytes", 20_000)
            write(Path("rejects"), "")
            invoke(f"{line} -q -o out --report report {options or '-j 1'}")
            report = json.loads(Path("report").read_text())
            del report["settings"]
            # The client of a cluster does not know on which device the workers decode.
            report["notes"] = [note for note in report["notes"] if not note.startswith("decoded on")]
            result = Path("out").read_bytes(), Path("rejects").read_bytes(), report
        return result if options else single_worker_results.setdefault(line, result)

    return run
