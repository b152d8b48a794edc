"""Run the Makefile of `mtkit init` on public data: Europarl as the general corpus, and Multi30k as the domain.

Each model trains for MTKIT_MINUTES (by default 0.75), which shows the whole system at work but makes poor models.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from harness import DATA, MTKIT, WORK, main, measure, show, unpacked

MINUTES = float(os.environ.get("MTKIT_MINUTES", 0.75))
SHARE = float(os.environ.get("MTKIT_SHARE", 1))  # of the sizes below, for a quick trial
GENERAL, DOMAIN, MONO, HELD_OUT = (round(SHARE * lines) for lines in (100_000, 10_000, 5_000, 200))
SETTINGS = f"""
CLEAN = --max-words 25
SPLIT_GENERAL = --dev-size {HELD_OUT} --test-size {HELD_OUT}
SPLIT_DOMAIN = --dev-size {HELD_OUT} --test-size {HELD_OUT}
TRAIN = --minutes {MINUTES} --set max_length=80 --set validate_every=100
SELECT = --top {MONO // 2}
BACKTRANSLATE = --sample --top-k 5
FINETUNE = --general work/general/train.tsv --minutes {MINUTES}
STREAM_BYTES = 150
"""


def lines(pattern):
    return unpacked(pattern.replace("/", "-").removesuffix(".xz"), pattern).read_bytes().splitlines(keepends=True)


def prepare(home, backend):
    shutil.rmtree(home, ignore_errors=True)
    measure(f"{MTKIT} init {home.name} --langs fr,en --backend {backend} -q")
    with (home / "config.mk").open("a") as config:
        config.write(SETTINGS)
    for side in ("fr", "en"):
        parts = {
            "general/europarl": lines(f"europarl-fr-en/train.2007.{side}.xz")[:GENERAL],
            "domain/multi30k": lines(f"multi30k/train.{side}.xz")[:DOMAIN],
            "test/test_2016": lines(f"multi30k/test_2016.{side}.xz")[: 2 * HELD_OUT],
        }
        for name, part in parts.items():
            (home / f"raw/{name}.{side}").write_bytes(b"".join(part))
    # Other captions, and news that `select` should pass over.
    (home / "raw/mono/captions.en").write_bytes(b"".join(lines("multi30k/train.en.xz")[-MONO:]))
    (home / "raw/mono/news.en.xz").symlink_to(DATA.resolve() / "wmt-news/newstest2012.fr-en.en.xz")


def run(backend):
    home = WORK / f"project-{backend}"
    prepare(home, backend)
    # The Makefile calls `mtkit`, which must be this very code.
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    show(f"{backend}: make, in minutes", measure(f"make -C {home.name}").wall / 60)
    show(f"{backend}: make again, in seconds", measure(f"make -C {home.name} -q").wall, at_most=1)
    for name in ("general", "reverse", "augmented", "adapted"):
        last = (home / f"models/{name}/metrics.jsonl").read_text().splitlines()[-1]
        show(f"{backend}: steps of {name}", json.loads(last)["step"])
    for test in ("test", "domain", "general"):
        for system in json.loads((home / f"work/{test}/scores.json").read_text()):
            note = f"± {system['details']['bleu']['ci']:.1f}"
            show(f"{backend}: BLEU of {Path(system['name']).stem} on {test}", system["bleu"], note=note)
    print(f"{backend}: the report is {home / 'report.html'}")


def native():
    run("native")


def fairseq():
    run("fairseq")


if __name__ == "__main__":
    main(native, fairseq)
