"""Pair scoring beside people and Bicleaner, and what filtering wins back.

python benchmarks/pairs.py [training] [labels] [crawl] [bicleaner] [embeddings] [noise]
                           [cascade] [speed] [translation] [languages]

Models learn from the first 100,000 pairs of Europarl; no label is ever trained on. `bicleaner` needs
`mtkit backend install bicleaner`, `noise` the train extra, and `embeddings`, `cascade`, `speed` and `languages` the
pretrained extra. `translation` needs MTKIT_MODEL, a model between French and English, and `languages` MTKIT_RELEASE.

The scorers were designed on the French labels, so only `languages` measures them on labels that played no part in that.
"""

import json
import os
import random
import shlex
import time
import zlib

import numpy as np
from harness import MTKIT, WORK, made, main, measure, show, unpacked

EMBEDDINGS = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
AUC_TARGETS = {"v3": 80, "v6": 82, "v6-2": 92, "refresd": 91}
# Each of these languages trains on NTREX, its unlabelled ParaCrawl samples, and the corpora listed here.
HELD_OUT = {
    "de": [f"wmt-news/newstest{year}.de-en" for year in (2012, 2013, 2014)],
    "cs": ["multi30k/train"],
    "ga": ["gahealth/train"],
    "es": [],
    "hu": [],
    "bg": [],
}
BICLEANER_SPEED = 250  # pairs a second, as `bicleaner` measures it on Europarl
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


def paracrawl(name, language):
    """Rows of English, the other language, and the label."""
    rows = (line.split("\t") for line in lines(unpacked(f"{name}.tsv", f"paracrawl-human/{name}.tsv.xz")))
    return [(row[1], row[2], row[4]) for row in rows if row[0] == language]


def labelled(language="fr"):
    """For each set, rows of English, the other language, and 1 for a good pair: ParaCrawl's V and F against A and L."""
    sets = {
        name: [(*row[:2], row[2] in "VF") for row in paracrawl(name, language) if row[2] in ("V", "F", "A", "L")]
        for name in ("v3", "v6", "v6-2")
    }
    if language != "fr":
        return sets
    rows = [line.split("\t") for line in lines(unpacked("refresd.tsv", "refresd/refresd.tsv.xz"))[1:]]
    return sets | {"refresd": [(*row[2:4], row[0] == "equivalent") for row in rows]}


def auc(scores, good):
    ahead = np.sign(scores[good, None] - scores[~good])
    return (ahead.mean() + 1) / 2


def evaluate(title, scorer, threshold=None, targets=None):
    """AUC on each labelled set and, given the default threshold, the shares of good news and of noise that it keeps."""
    sets = labelled()
    if threshold:
        news = parallel("ntrex/test")
        sets |= {
            "NTREX": news,
            "newstest2014": parallel("wmt-news/newstest2014.fr-en"),
            "NTREX shifted by a line": [(pair[0], news[index - 1][1]) for index, pair in enumerate(news)],
            "NTREX cut in half": [(source, target[: len(target) // 2]) for source, target in news],
            "ParaCrawl's A and L": [row for name in ("v3", "v6") for row in sets[name] if not row[2]],
        }
    saved("pairs.judged.tsv", [row[:2] for rows in sets.values() for row in rows])
    measure(f"{MTKIT} pair-filter {scorer} pairs.judged.tsv --scores -q -o pairs.scores.tsv")
    scores = np.array([float(line.rpartition("\t")[2]) for line in lines(WORK / "pairs.scores.tsv")])
    for name, rows in sets.items():
        own, scores = scores[: len(rows)], scores[len(rows) :]
        if name in AUC_TARGETS:
            area = auc(own, np.array([row[2] for row in rows]))
            show(f"{title}: AUC on {name}, %", 100 * area, at_least=targets and targets[name])
        else:
            show(f"{title}: % of {name} kept", 100 * np.mean(own >= threshold), at_least=targets and targets.get(name))


def labels():
    from mtkit.filters.pairs.model import PairModel

    evaluate("Europarl", model(), PairModel.threshold, AUC_TARGETS | {"NTREX": 98, "newstest2014": 97})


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


def cascade_model():
    if not (WORK / "cascade.pairs").exists():
        timing = measure(f"{MTKIT} pair-train en fr {seed_corpus()} --with {EMBEDDINGS} -o cascade.pairs -j 1 -q")
        show("pair-train with MiniLM: CPU seconds", timing.cpu)
    return "cascade.pairs"


def cascade():
    evaluate("with MiniLM", f"{cascade_model()} -j 1", 0.05)


def speed():
    """Bicleaner is excused its start, and so is the cascade, which needs some seconds to load torch."""
    import mtkit

    inputs = {
        "Europarl": parallel("europarl-fr-en/train.2008")[:3072],
        "ParaCrawl": [row[:2] for row in paracrawl("v6", "fr")],
    }
    for doubt in (None, (0.01, 0.5)):
        step = mtkit.PairFilter(WORK / cascade_model(), doubt=doubt)
        list(mtkit.read(inputs["Europarl"][-50:]).pipe(step))
        for name, pairs in inputs.items():
            started = time.process_time()
            report = mtkit.read(pairs).pipe(step).write(WORK / "pairs.kept.tsv")
            rate = len(pairs) / (time.process_time() - started)
            note = f"[{rate:,.0f} a second; {report.details['steps'][0]['details']['rescored'] / len(pairs):.0%} again]"
            title = f"with MiniLM, doubt {doubt or 'by default'}, {name}: times Bicleaner"
            show(title, rate / BICLEANER_SPEED, at_least=5, note=note)


def translation():
    from mtkit.filters.pairs.translation import TranslationScorer

    folder = shlex.quote(os.environ["MTKIT_MODEL"])
    evaluate("translation model", f"{folder} --from en --to fr -j 1", TranslationScorer.threshold)
    measure(f"{MTKIT} pair-train en fr {seed_corpus()} --with {folder} -o translation.pairs -j 1 -q")
    evaluate("with the translation model", "translation.pairs -j 1", 0.05)


def language_aucs(language, embeddings):
    """The mean AUC over the three sets for the last release, the first stage alone, and the cascade."""
    from mtkit.filters.pairs.cascade import Cascade
    from mtkit.filters.pairs.training import train_pair_model
    from mtkit.filters.pairs.windows import block_of
    from mtkit.streams import Source

    corpus = [pair for stem in ("ntrex/test", *HELD_OUT[language]) for pair in parallel(stem, ("en", language))]
    corpus += [row[:2] for name in ("v3", "v6") for row in paracrawl(name, language)]
    sets = labelled(language)
    pairs = list(dict.fromkeys(row[:2] for rows in sets.values() for row in rows))
    training, judged = saved(f"pairs.{language}.tsv", corpus), saved(f"pairs.{language}.judged.tsv", pairs)
    release = f"PYTHONPATH={shlex.quote(os.environ['MTKIT_RELEASE'])} {MTKIT}"
    released = made(
        f"pairs.{language}.released.tsv",
        f"{release} pair-train en {language} {training} -o {language}.pairs -q "
        f"&& {release} pair-filter {language}.pairs {judged} --scores -j 1 -q",
    )
    model, _ = train_pair_model(Source(WORK / training), ["en", language], feature_models=[embeddings])
    both_stages = Cascade(model, [embeddings]).score_all([block_of(pairs)], 1)
    scorers = {
        "last release": [float(line.rpartition("\t")[2]) for line in lines(released)],
        "first stage": model.score(block_of(pairs)).round(4),
        "with MiniLM": both_stages.scores.round(4),
    }
    means = []
    for title, scores in scorers.items():
        by_pair = dict(zip(pairs, scores, strict=True))
        areas = [
            auc(np.array([by_pair[row[:2]] for row in rows]), np.array([row[2] for row in rows]))
            for rows in sets.values()
        ]
        means.append(100 * np.mean(areas))
        show(f"{language}, {title}: AUC, %", means[-1], note=str(np.round(areas, 3)))
    show(f"{language}: % scored again", 100 * both_stages.rescored / len(pairs))
    return means


def languages():
    from mtkit.recipes.pair_scoring import open_feature_model

    embeddings = open_feature_model(EMBEDDINGS, [])
    released, first, both = np.mean([language_aucs(language, embeddings) for language in HELD_OUT], axis=0)
    show("mean AUC, %: first stage over the last release", first - released, note=f"[{released:.1f} before]")
    show("mean AUC, %: with MiniLM over the last release", both - released, at_least=3)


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
    main(training, labels, crawl, bicleaner, embeddings, cascade, speed, translation, languages, noise)
