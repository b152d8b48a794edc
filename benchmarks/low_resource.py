"""What helps with little data: more of it, a parent, other languages, and online back-translation.

python benchmarks/low_resource.py [irish] [irish-neural] [gahealth] [gahealth-apart] [czech] [zero-shot]

The Irish parts take 15 minutes each, and `irish-neural` 60, unless MTKIT_MINUTES is set; they need a quiet machine.
The other trainings have a fixed number of steps, so a busy machine changes only their time.
"""

import os
import shutil

from harness import MTKIT, WORK, made, main, measure, show, unpacked
from sacrebleu import corpus_bleu
from toolkits import data, lines, metrics

from mtkit.evaluation.language import wrong_language


def train(model, arguments):
    shutil.rmtree(WORK / model, ignore_errors=True)
    timing = measure(f"{MTKIT} train {arguments} -o {model} -q < /dev/null")
    return f"[{metrics(model)[-1]['step']:,} steps, {timing.cpu / 60:.1f} CPU minutes]"


def bleu(model, source, reference, options="", lowercase=False):
    measure(f"{MTKIT} translate {model} {source} {options} -q -o {model}.out")
    return corpus_bleu(lines(f"{model}.out"), [lines(reference)], lowercase=lowercase).score


def loresmt(name):
    return unpacked(f"loresmt.{name}", f"loresmt2021-en-ga/{name}.xz").name


def english_to_irish(model, what, pairs, options="", minutes=15, at_least=None):
    dev = f"--dev {loresmt('dev.en')} --dev {loresmt('dev.ga')}"
    note = train(model, f"en ga {pairs} {dev} {options} --minutes {os.environ.get('MTKIT_MINUTES', minutes)}")
    test = loresmt("test.en2ga.en"), loresmt("test.en2ga.ga")
    show(f"{what}: case-insensitive BLEU", bleu(model, *test, lowercase=True), at_least=at_least, note=note)
    if (WORK / model / "phrase").exists():
        show("  its neural model alone", bleu(model, *test, "--runtime ctranslate2", lowercase=True))
        show("  its phrase-based model alone", bleu(f"{model}/phrase", *test, lowercase=True))


def covid():
    return made("covid.tsv", f"{MTKIT} clean {loresmt('train.en')} {loresmt('train.ga')} -q").name


def health():
    sides = " ".join(unpacked(f"gahealth.{side}", f"gahealth/train.{side}.xz").name for side in ("en", "ga"))
    return made("covid-health.tsv", f"cat {covid()}; {MTKIT} clean {sides} -q").name


def irish():
    english_to_irish("en-ga", "LoResMT alone", covid(), at_least=20)


def irish_neural():
    english_to_irish("en-ga-neural", "LoResMT alone, neural", covid(), "--backend native", 60, at_least=16)


def gahealth():
    english_to_irish("en-ga-health", "with gaHealth", health(), at_least=37.6)


def gahealth_apart():
    tests = f"--against {loresmt('test.en2ga.en')} --against {loresmt('test.en2ga.ga')}"
    apart = made("covid-health-apart.tsv", f"{MTKIT} dedup {health()} --near {tests} -q")
    english_to_irish("en-ga-apart", "with gaHealth, less the test overlap", apart.name, at_least=25)


def pairs(source, target, rows="1,$", part="train"):
    name = f"{part}.{source}-{target}.{rows.replace(',', '-').replace('$', 'end')}.tsv"
    sides = (f"<(expand -t 1 {data(f'{part}.{language}')})" for language in (source, target))
    return made(name, f"paste {' '.join(sides)} | sed -n '{rows}p'").name


def czech():
    """2,000 pairs, and what the 29,000 English-German ones can add."""
    own, german = f"en cs {pairs('en', 'cs', '1,2000')} --dev {pairs('en', 'cs', part='val')}", pairs("en", "de")
    if not (WORK / "en-de/model.json").exists():
        print("the parent", train("en-de", f"en de {german} --dev {pairs('en', 'de', part='val')} --steps 2400"))
    ways = {
        "alone": "--steps 600",
        "phrase": "--backend phrase",
        "parent": "--parent en-de --steps 300",
        "multilingual": f"--corpus {german},langs=en-de --steps 1500",
        "bidirectional": "--bidirectional --online-backtranslation --steps 1000",
    }
    scores = {}
    for name, options in ways.items():
        note = train(f"en-cs-{name}", f"{own} {options}")
        scores[name] = bleu(f"en-cs-{name}", data("test_2016.en"), data("test_2016.cs"))
        show(f"2,000 en-cs pairs, {name}: BLEU", scores[name], note=note)
    show("the best gain", max(scores.values()) - scores["alone"], at_least=5)


def zero_shot():
    """German meets only English, on half of the images, and French only English, on the other half."""
    german, french = pairs("en", "de", "1,14500"), pairs("en", "fr", "14501,$")
    dev = pairs("en", "de", part="val")
    note = train("zero", f"en de {german} --corpus {french},langs=en-fr --bidirectional --dev {dev} --steps 2500")
    source, reference = data("test_2016.de"), data("test_2016.fr")
    measure(f"{MTKIT} translate zero {source} --from de --to en -q -o pivot.en")
    pivot = bleu("zero", "pivot.en", reference, "--from en --to fr")
    direct = bleu("zero", source, reference, "--from de --to fr")
    wrong = wrong_language(lines("zero.out"), "fr", ["en", "de"])
    show("zero-shot de-fr: % in French", 100 * (1 - wrong), at_least=95, note=note)
    show("% of the pivot's BLEU", 100 * direct / pivot, at_least=80, note=f"[{direct:.1f} against {pivot:.1f}]")


if __name__ == "__main__":
    main(irish, irish_neural, gahealth, gahealth_apart, czech, zero_shot)
