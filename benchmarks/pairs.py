"""Pair scoring beside people and Bicleaner, and what filtering wins back.

python benchmarks/pairs.py [training] [labels] [crawl] [bicleaner] [embeddings] [noise]

Models learn from the first 100,000 pairs of Europarl; no label is ever trained on. `bicleaner` needs
`mtkit backend install bicleaner`, `embeddings` the pretrained extra, and `noise` the train extra.
"""

import json
import random
import zlib

import numpy as np
from harness import MTKIT, WORK, made, main, measure, show, unpacked

EMBEDDINGS = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TARGETS = {"v3": 80, "v6": 82, "v6-2": 92, "refresd": 91}
STEPS = 400
SETTINGS = "--set threads=1 --set vocab_size=4000"  # or a smaller corpus would get a smaller vocabulary


def lines(path):
    return path.read_bytes().decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n").split("\n")


def text(name):
    return [line.replace("\t", " ") for line in lines(unpacked(name.replace("/", "."), f"{name}.xz"))]


def saved(name, rows):
    (WORK / name).write_text("".join("\t".join(row) + "\n" for row in rows))
    return name


def parallel(stem, languages=("en", "fr")):
    return list(zip(*(text(f"{stem}.{language}") for language in languages), strict=True))


def seed_corpus():
    return saved("pairs.seed.tsv", parallel("europarl-fr-en/train.2007")[:100_000])


def training():
    measure(f"head -200 {seed_corpus()} | {MTKIT} pair-train en fr -o en-fr.pairs -q")  # compiles
    timing = measure(f"{MTKIT} pair-train en fr pairs.seed.tsv -o en-fr.pairs -q", one_core=True)
    note = f"[{timing.megabytes:.0f} MB; the model has {(WORK / 'en-fr.pairs').stat().st_size / 1e6:.1f} MB]"
    show("pair-train on 100,000 pairs: CPU seconds", timing.cpu, at_most=60, note=note)


def model():
    if not (WORK / "en-fr.pairs").exists():
        training()
    return "en-fr.pairs"


def labelled():
    """For each set, rows of English, French, and 1 for a good pair. ParaCrawl's V and F are set against A and L."""
    sets = {}
    for name in ("v3", "v6", "v6-2"):
        rows = [line.split("\t") for line in lines(unpacked(f"{name}.tsv", f"paracrawl-human/{name}.tsv.xz"))]
        sets[name] = [(*row[1:3], row[4] in "VF") for row in rows if row[0] == "fr" and row[4] in ("V", "F", "A", "L")]
    rows = [line.split("\t") for line in lines(unpacked("refresd.tsv", "refresd/refresd.tsv.xz"))[1:]]
    return sets | {"refresd": [(*row[2:4], row[0] == "equivalent") for row in rows]}


def auc(scores, good):
    ahead = np.sign(scores[good, None] - scores[~good])
    return (ahead.mean() + 1) / 2


def evaluate(title, scorer, threshold=None, targets=None):
    """AUC on each labelled set and, given the default threshold, the share of good news that it keeps."""
    sets = labelled()
    if threshold:
        sets |= {"NTREX": parallel("ntrex/test"), "newstest2014": parallel("wmt-news/newstest2014.fr-en")}
    saved("pairs.judged.tsv", [row[:2] for rows in sets.values() for row in rows])
    measure(f"{MTKIT} pair-filter {scorer} pairs.judged.tsv --scores -q -o pairs.scores.tsv")
    scores = np.array([float(line.rpartition("\t")[2]) for line in lines(WORK / "pairs.scores.tsv")])
    for name, rows in sets.items():
        own, scores = scores[: len(rows)], scores[len(rows) :]
        if name in TARGETS:
            area = auc(own, np.array([row[2] for row in rows]))
            show(f"{title}: AUC on {name}, %", 100 * area, at_least=targets and targets[name])
        else:
            show(f"{title}: % of {name} kept", 100 * np.mean(own >= threshold), at_least=targets and 97)


def labels():
    from mtkit.filters.pairs.model import PairModel

    evaluate("Europarl", model(), PairModel.threshold, TARGETS)


def crawl():
    samples = saved("pairs.crawl.tsv", [row[:2] for rows in labelled().values() for row in rows])
    measure(f"cat {seed_corpus()} {samples} | {MTKIT} pair-train en fr -o crawl.pairs -q")
    evaluate("Europarl and the unlabelled samples", "crawl.pairs")


def bicleaner():
    if not (WORK / "bicleaner-en-fr").exists():
        timing = measure(f"{MTKIT} pair-train en fr {seed_corpus()} --backend bicleaner -o bicleaner-en-fr -j 1 -q")
        show("Bicleaner's training: CPU seconds", timing.cpu)
    evaluate("Bicleaner's classifier", "bicleaner-en-fr --no-hardrules -j 1", 0.5)
    pairs = parallel("europarl-fr-en/train.2008")
    seconds = {}
    for scorer, sizes in ((model(), (1_000, 10_000, len(pairs))), ("bicleaner-en-fr", (1_000, 10_000))):
        for size in sizes:
            command = f"{MTKIT} pair-filter {scorer} {saved('pairs.timed.tsv', pairs[:size])} -q -j 1"
            seconds[scorer, size] = measure(command, one_core=True).cpu
            show(f"{scorer}, {size:,} pairs: CPU seconds", seconds[scorer, size])
    # Bicleaner is excused its start; we are not.
    theirs = 9_000 / (seconds["bicleaner-en-fr", 10_000] - seconds["bicleaner-en-fr", 1_000])
    ours = len(pairs) / seconds[model(), len(pairs)]
    show("times Bicleaner's pairs a second", ours / theirs, at_least=20, note=f"[{ours:,.0f} against {theirs:,.0f}]")


def embeddings():
    evaluate("MiniLM embeddings", EMBEDDINGS)


def noisy_captions():
    """Two pairs in five get one of eight faults, made without the code that the model learns from."""
    rng, pairs, german = random.Random(1), parallel("multi30k/train"), text("multi30k/train.de")
    words = [word for _, target in pairs for word in target.split()]
    for index, (source, target) in enumerate(pairs):
        own, other = target.split(), rng.choice(pairs)[1]
        faults = {
            "misaligned": other,
            "neighbour": pairs[index - 1][1],
            "copy": source,
            "German": german[index],
            "truncated": " ".join(own[: len(own) // 2]),
            "extended": f"{target} {other}",
            "replaced": " ".join(rng.choice(words) if rng.random() < 0.5 else word for word in own),
            "shuffled": " ".join(rng.sample(own, len(own))),
        }
        fault = rng.choice(list(faults)) if rng.random() < 0.4 else "good"
        yield source, faults.get(fault, target), fault


def caption_bleu(name):
    """Of a model trained on captions.NAME.tsv; the same data is not trained on twice."""
    dev, test = (saved(f"captions.{part}.tsv", parallel(f"multi30k/{part}")) for part in ("val", "test_2016"))
    folder = f"captions-{STEPS}-{zlib.crc32((WORK / f'captions.{name}.tsv').read_bytes())}"
    training = f"{MTKIT} train en fr captions.{name}.tsv --dev {dev} -o {folder} {SETTINGS} --steps {STEPS} -q"
    scoring = f"cut -f1 {test} | {MTKIT} translate {folder} -q | {MTKIT} score <(cut -f2 {test}) --json"
    bleu = json.loads(made(f"{folder}.json", f"{training} >&2 && {scoring}").read_text())[0]["bleu"]
    show(f"captions, {name}: BLEU after {STEPS} steps", bleu)
    return bleu


def noise():
    saved("captions.clean.tsv", parallel("multi30k/train"))
    saved("captions.noisy.tsv", noisy_captions())
    clean, noisy = caption_bleu("clean"), caption_bleu("noisy")
    rules = f"{MTKIT} clean -q captions.noisy.tsv | {MTKIT} langid en fr -q | {MTKIT} ratio-filter -q"
    measure(f"{rules} | {MTKIT} dedup -q -o captions.ruled.tsv")
    measure(f"{MTKIT} pair-train en fr captions.ruled.tsv -o captions.pairs -q")
    measure(f"{MTKIT} pair-filter captions.pairs captions.ruled.tsv -o captions.filtered.tsv -q")
    before, after = (
        [line.split("\t")[2] for line in lines(WORK / f"captions.{name}.tsv")] for name in ("noisy", "filtered")
    )
    for fault in sorted(set(before)):
        show(f"captions, {fault}: % kept", 100 * after.count(fault) / before.count(fault))
    won = (caption_bleu("filtered") - noisy) / (clean - noisy)
    show("captions: % of the lost BLEU won back", 100 * won, at_least=80)


if __name__ == "__main__":
    main(training, labels, crawl, bicleaner, embeddings, noise)
