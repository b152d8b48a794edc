"""What helps with little data: more of it, a parent, other languages, and online back-translation.

python benchmarks/low_resource.py [irish] [gahealth] [gahealth-apart] [czech] [zero-shot]

Each training has a fixed number of steps, so a busy machine changes only its time.
"""

import shutil

from harness import MTKIT, WORK, made, main, measure, show, unpacked
from sacrebleu import corpus_bleu
from toolkits import data, lines, metrics


def train(model, arguments):
    shutil.rmtree(WORK / model, ignore_errors=True)
    timing = measure(f"{MTKIT} train {arguments} -o {model} -q < /dev/null")
    return f"[{metrics(model)[-1]['step']:,} steps, {timing.cpu / 60:.1f} CPU minutes]"


def bleu(model, source, reference, options="", lowercase=False):
    measure(f"{MTKIT} translate {model} {source} {options} -q -o {model}.out")
    return corpus_bleu(lines(f"{model}.out"), [lines(reference)], lowercase=lowercase).score


def loresmt(name):
    return unpacked(f"loresmt.{name}", f"loresmt2021-en-ga/{name}.xz").name


def english_to_irish(model, what, pairs, steps, at_least=None):
    dev = f"--dev {loresmt('dev.en')} --dev {loresmt('dev.ga')}"
    note = train(model, f"en ga {pairs} {dev} --steps {steps}")
    score = bleu(model, loresmt("test.en2ga.en"), loresmt("test.en2ga.ga"), lowercase=True)
    show(f"{what}: case-insensitive BLEU", score, at_least=at_least, note=note)


def covid():
    return made("covid.tsv", f"{MTKIT} clean {loresmt('train.en')} {loresmt('train.ga')} -q").name


def health():
    sides = " ".join(unpacked(f"gahealth.{side}", f"gahealth/train.{side}.xz").name for side in ("en", "ga"))
    return made("covid-health.tsv", f"cat {covid()}; {MTKIT} clean {sides} -q").name


def irish():
    english_to_irish("en-ga", "LoResMT alone", covid(), 2000, at_least=18.0)


def gahealth():
    english_to_irish("en-ga-health", "with gaHealth", health(), 3500, at_least=37.6)


def gahealth_apart():
    tests = f"--against {loresmt('test.en2ga.en')} --against {loresmt('test.en2ga.ga')}"
    apart = made("covid-health-apart.tsv", f"{MTKIT} dedup {health()} --near {tests} -q")
    english_to_irish("en-ga-apart", "with gaHealth, less the test overlap", apart.name, 3500)


if __name__ == "__main__":
    main(irish, gahealth, gahealth_apart)
