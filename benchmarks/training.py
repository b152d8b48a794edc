"""The native trainer on Multi30k: quality within a budget, and speed beside fairseq and OpenNMT-py.

python benchmarks/training.py [en-fr] [readme] [en-de] [time-to-bleu] [tokens]

These take 5 minutes, 15 and 60 (or MTKIT_MINUTES), about 3, and about 4. The last two need both toolkits installed.
`time-to-bleu` first trains each for 20 minutes, unless toolkits.py has done so, or MTKIT_DEV_BLEU gives the better
one's score.
"""

import os
import shutil
import statistics

import toolkits
from harness import MTKIT, WORK, europarl, made, main, measure, show, unpacked
from sacrebleu import corpus_bleu
from sacremoses import MosesPunctNormalizer, MosesTokenizer
from toolkits import bleu, data, lines, metrics, translation

EN_DE = f"--preset tiny --minutes {os.environ.get('MTKIT_MINUTES', 60)}"


def train(model, target, options, *, file=data, one_core=False):
    shutil.rmtree(WORK / model, ignore_errors=True)
    files = f"{file('train.en')} {file(f'train.{target}')} --dev {file('val.en')} --dev {file(f'val.{target}')}"
    return measure(f"{MTKIT} train en {target} {files} -o {model} {options} -q", one_core=one_core)


def effort(model, timing):
    return f"[{metrics(model)[-1]['step']:,} steps, {timing.wall:.0f} s, {timing.cpu:.0f} CPU s]"


def en_fr():
    timing = train("native-en-fr", "fr", "--minutes 5")
    show("en-fr, --minutes 5: seconds", timing.wall, at_most=300, note=effort("native-en-fr", timing))
    show("en-fr, cased BLEU on test_2016", bleu(translation("native-en-fr", "test_2016"), "test_2016"), at_least=60.7)


def readme():
    """The README's three lines on all of Europarl, with a time limit."""
    minutes = os.environ.get("MTKIT_MINUTES", 15)
    dev, test = (
        [unpacked(f"newstest{year}.{code}", f"wmt-news/newstest{year}.fr-en.{code}.xz").name for code in ("fr", "en")]
        for year in (2013, 2014)
    )
    made("readme.dev.tsv", f"paste {' '.join(dev)}")
    filters = " | ".join(f"{MTKIT} {command}" for command in ("clean", "langid fr en", "ratio-filter", "dedup"))
    show("filtering, seconds", measure(f"cat {europarl('tsv').name} | {filters} > readme.train.tsv").wall)
    shutil.rmtree(WORK / "readme", ignore_errors=True)
    timing = measure(f"{MTKIT} train fr en readme.train.tsv --dev readme.dev.tsv -o readme --minutes {minutes}")
    show("training, seconds", timing.wall, note=effort("readme", timing))
    timing = measure(f"{MTKIT} translate readme < {test[0]} | {MTKIT} score {test[1]} > readme.scores")
    show("translating and scoring newstest2014, seconds", timing.wall)
    print((WORK / "readme.scores").read_text())
    if (WORK / "readme/phrase").exists():
        for what, model in (("neural", "readme --runtime ctranslate2"), ("phrase-based", "readme/phrase")):
            measure(f"{MTKIT} translate {model} -q < {test[0]} > readme.out")
            show(f"its {what} model alone: BLEU", corpus_bleu(lines("readme.out"), [lines(test[1])]).score)


def tokenized(name):
    """A file as the published results use it: lower case, with Moses's punctuation, tokens and escapes."""
    language = name.rpartition(".")[2]
    normalizer, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    texts = (tokenizer.tokenize(normalizer.normalize(line.lower()), return_str=True) for line in lines(data(name)))
    (WORK / f"tokenized.{name}").write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    return f"tokenized.{name}"


def en_de():
    timing = train("native-en-de", "de", EN_DE, file=tokenized)
    show("en-de: minutes", timing.wall / 60, at_most=60, note=effort("native-en-de", timing))
    measure(f"{MTKIT} translate native-en-de {tokenized('test_2016.en')} --beam 5 -q -o ours.out")
    score = corpus_bleu(lines("ours.out"), [lines(tokenized("test_2016.de"))], tokenize="none", force=True)
    assert score.ref_len == 12_103, "the references are not tokenised as the published ones"
    show("en-de, lower-case tokenised BLEU on test_2016", score.score, at_least=41.0)


def time_to_bleu():
    """The whole command, in a tenth of the toolkits' time. All are scored with the same beam."""
    scores = (bleu(translation(toolkits.tuned(backend), "val"), "val") for backend in toolkits.TUNED)
    theirs = float(os.environ.get("MTKIT_DEV_BLEU") or max(scores))
    timing = train("native-2", "fr", "--backend native --minutes 2", one_core=True)
    show("CPU time, as a share of 20 minutes", timing.cpu / 1200, at_most=0.1, note=effort("native-2", timing))
    show("dev BLEU, against the better toolkit's", bleu(translation("native-2", "val"), "val"), at_least=theirs)


def tokens():
    """The same architecture, optimiser and batches on each backend, on one core."""
    speeds = {}
    for backend in ("native", *toolkits.TUNED):
        toolkits.train("speed", backend, "--steps 120", "optimizer=adam positions=sinusoidal dropout=0.1")
        speeds[backend] = statistics.median(row["tokens_per_second"] for row in metrics("speed") if row["step"] > 50)
        show(f"{backend}, target tokens a second", speeds[backend])
    ratio = speeds.pop("native") / max(speeds.values())
    show("native over the faster toolkit", ratio, at_least=2.5, note="[1.5 without bf16]")


if __name__ == "__main__":
    main(en_fr, readme, en_de, time_to_bleu, tokens)
