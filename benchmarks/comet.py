"""COMET beside `comet-score`, on small models that are trained here. It needs `mtkit backend install comet`."""

import csv
import json
import shlex
from collections import defaultdict
from itertools import chain

import numpy as np
from harness import MTKIT, ROOT, WORK, made, main, measure, show, unpacked

from mtkit.external.comet.environment import ENVIRONMENT

LINES = 100
SYSTEMS = ["Online-A", "Online-W", "PROMT"]
WIDTH, LAYERS = 256, 4
CACHE = WORK / "comet-cache"


def checkpoint(kind):
    """MLQE-PE has no references, so its translations stand in for them. The models are good only for comparing."""
    if not (WORK / "comet-models" / kind).exists():
        lines = unpacked("mlqe.tsv", "mlqe-pe/train.ro-en.tsv.xz").read_text().splitlines()
        rows = [line.split("\t") for line in lines[1:]]
        with (WORK / "mlqe.csv").open("w", newline="") as file:
            examples = [(row[1], row[2], row[2], float(row[4]) / 100) for row in rows]
            csv.writer(file).writerows([("src", "mt", "ref", "score"), *examples])
        script = shlex.join([str(ENVIRONMENT.python), "-I", str(ROOT / "tests/scoring/train_comet.py")])
        measure(f"{script} mlqe.csv comet-models {WIDTH} {LAYERS} {kind} 2> comet.log")
    return next(WORK.glob(f"comet-models/{kind}/checkpoints/*.ckpt")).relative_to(WORK)


def text(name):
    whole = unpacked(f"de-en.{name}", f"wmt22-systems/de-en.{name}.xz")
    return made(f"comet.{name}", f"head -{LINES} {whole.name}").name


def empty_cache():
    """A cache of the benchmark's own, with the installed environment and no scores."""
    CACHE.mkdir(exist_ok=True)
    if not (CACHE / "environments").exists():
        (CACHE / "environments").symlink_to(ENVIRONMENT.folder.parent)
    (CACHE / "comet/scores.sqlite").unlink(missing_ok=True)


def compare_with_comet_score(kind):
    model, source, references = checkpoint(kind), text("src.de"), text("ref.A.en")
    systems = " ".join(text(f"hyp.{name}.en") for name in SYSTEMS)
    program = shlex.quote(str(ENVIRONMENT.python.with_name("comet-score")))
    peer = f"{program} --model {model} --gpus 0 -s {source} -r {references} -t {systems} --to_json theirs.json"
    theirs = measure(f"{peer} 2> comet.log", one_core=True)
    results = json.loads((WORK / "theirs.json").read_text()).values()
    expected = np.array([[line["COMET"] for line in lines] for lines in results])
    # comet-score can give one segment two scores, in different batches. mtkit scores it once.
    values = defaultdict(set)
    for line in chain(*results):
        values[line["src"], line["mt"]].add(line["COMET"])
    is_consistent = np.array([[len(values[line["src"], line["mt"]]) == 1 for line in lines] for lines in results])
    show(f"{kind}: repeated segments that comet-score scores unequally", np.count_nonzero(~is_consistent))
    ours = f"MTKIT_CACHE={CACHE.name} {MTKIT} score {references} {systems} -m comet --source {source} --comet {model}"
    empty_cache()
    for name, options in ("float16", ""), ("cached", ""), ("float32", "--comet-precision float32"):
        timing = measure(f"{ours} {options} --json --sentences < /dev/null > ours.json 2> comet.log", one_core=True)
        scores = [system["details"]["comet"]["sentences"] for system in json.loads((WORK / "ours.json").read_text())]
        differences = abs(scores - expected)
        note = f"[{timing.cpu:.2f} s against {theirs.cpu:.2f} s]"
        show(f"{kind}, {name}: times faster than comet-score", theirs.cpu / timing.cpu, note=note)
        means = abs(np.mean(scores, 1) - expected.mean(1))
        count = np.count_nonzero(differences > 1e-5)
        note = f"[{count} of all {differences.size} segments differ; systems by up to {means.max():.0e}]"
        limit = None if options else 10
        show(
            f"{kind}, {name}: largest other difference, millionths",
            1e6 * differences[is_consistent].max(),
            at_most=limit,
            note=note,
        )


def reference():
    compare_with_comet_score("reference")


def reference_free():
    compare_with_comet_score("reference-free")


def unified():
    """The class of CometKiwi and XCOMET, which reads a segment's texts together."""
    compare_with_comet_score("unified")


if __name__ == "__main__":
    main(reference, reference_free, unified)
