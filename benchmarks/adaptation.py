"""finetune, back-translation and select, on one core.

python benchmarks/adaptation.py [captions] [health] [news] [pretrained] [time-limit] [toolkits]
                                [monolingual] [speed] [selection]

Models are kept in the benchmark folder, and a finished one is not trained again. `toolkits` and `speed` use the
20-minute models of toolkits.py. MTKIT_METHODS limits the first two parts, as in MTKIT_METHODS='plain auto'.
`news` fine-tunes twice, for five minutes each or for MTKIT_STEPS.
"""

import json
import os
import shutil

import toolkits as trainers
from harness import MTKIT, WORK, compare, europarl, made, main, measure, show, unpacked
from toolkits import bleu, data, lines, translation

ONE_CORE = "--set threads=1 -q"
METHODS = {
    "plain": "--method plain",
    "auto": "--general {general}",
    "mixed": "--method mixed --general {general} {short}",
    "lora": "--method lora {short}",
    "adapter": "--method adapter {short}",
    "combined": "--method combined --general {general} --steps 800",
    "auto-alone": "",
}
SHORT = "--steps 300 --set validate_every=150"


def pairs(name, pattern, rows, languages=("fr", "en")):
    """The lines of a data set that an awk condition picks, as pairs."""
    sides = (unpacked(f"{name}.{language}", pattern.format(language)).name for language in languages)
    key = "".join(character if character.isalnum() else f"{ord(character):x}" for character in rows)
    return made(f"{name}.{key}.{'-'.join(languages)}.tsv", f"paste {' '.join(sides)} | awk '{rows}'").name


def tico19(rows, languages=("fr", "en")):
    """Lines 401 to 820 of the published set are misaligned."""
    return pairs("tico19", "tico19-fr-en/*.{}.xz", f"(NR < 401 || NR > 820) && ({rows})", languages)


def general():
    return pairs("europarl-2008", "europarl-fr-en/train.2008.{}.xz", "1")


def parent():
    if not (WORK / "europarl" / "ctranslate2").exists():
        measure(f"{MTKIT} train fr en {general()} -o europarl --preset tiny --steps 1500 {ONE_CORE}")
    return "europarl"


def verdict(model, output, options):
    timing = measure(f"{MTKIT} finetune {model} {options} -o {output} {ONE_CORE}")
    found = json.loads((WORK / output / "verdict.json").read_text())
    return found, [row for row in found["comparisons"] if row["metric"] == "bleu"], timing


def table(domain, train, dev, test):
    news = [pairs(f"news{year}", f"wmt-news/newstest{year}.fr-en.{{}}.xz", "NR % 6 == 0") for year in (2013, 2014)]
    sets = f"{train} --dev {dev} --test {test} --general-dev {news[0]} --general-test {news[1]}"
    model, changes = parent(), {}
    print(f"{domain:<12}{'in-domain':>16}{'news':>16}{'blend':>8}{'steps':>8}{'CPU s':>8}")
    for method in os.environ.get("MTKIT_METHODS", " ".join(METHODS)).split():
        options = f"{sets} {METHODS[method].format(general=general(), short=SHORT)}"
        found, rows, timing = verdict(model, f"{domain}-{method}", options)
        changes[method] = [row["change"] for row in rows]
        scores = "".join(f"{row['new']:>8.1f} ({row['change']:+5.1f})" for row in rows)
        steps = trainers.metrics(f"{domain}-{method}")[-1]["step"]
        print(f"{method:<12}{scores}{found['blend']:>8}{steps:>8}{timing.cpu:>8.0f}", flush=True)
    if {"plain", "auto"} <= changes.keys():
        show_shares(domain, changes)


def show_shares(domain, changes):
    (gain, loss), (own_gain, own_loss) = changes["plain"], changes["auto"]
    for what, own, plain, target in (
        ("gain", own_gain, gain, {"at_least": 0.9}),
        ("loss", own_loss, loss, {"at_most": 0.25}),
    ):
        note = f"[{own:+.1f} against {plain:+.1f} BLEU]"
        show(f"{domain}: the default's share of plain's {what}", own / plain, **target, note=note)


def multi30k(part, rows, languages=("fr", "en")):
    return pairs(f"multi30k.{part}", f"multi30k/{part}.{{}}.xz", rows, languages)


def captions():
    table("captions", multi30k("train", "NR <= 5000"), multi30k("val", "NR <= 500"), multi30k("test_2016", "1"))


def health():
    parts = ("NR % 7 > 2", "NR % 7 == 0", "NR % 7 == 1 || NR % 7 == 2")
    table("health", *map(tico19, parts))


def news():
    """A distant domain: a caption model, English to French, adapted to 5,500 pairs of news."""

    def newstest(year, rows):
        return pairs(f"news{year}", f"wmt-news/newstest{year}.fr-en.{{}}.xz", rows, ("en", "fr"))

    if not (WORK / "captions-3500" / "ctranslate2").exists():
        trainers.train("captions-3500", "native", "--steps 3500")
    train = made("news-train.tsv", f"cat {newstest(2012, '1')} {newstest(2013, 'NR > 500')}").name
    parts = ("train", "1"), ("val", "NR <= 500"), ("test_2016", "1")
    old_train, old_dev, old_test = (multi30k(*part, ("en", "fr")) for part in parts)
    steps = os.environ.get("MTKIT_STEPS")
    job = f"{train} --dev {newstest(2013, 'NR <= 500')} --test {newstest(2014, 'NR % 3 == 0')}"
    job += f" --general-dev {old_dev} --general-test {old_test} {f'--steps {steps}' if steps else '--minutes 5'}"
    changes = {}
    for method in ("plain", "auto"):
        options = f"{job} {METHODS[method].format(general=old_train)}"
        _, rows, _ = verdict("captions-3500", f"news-{method}-{steps or 'timed'}", options)
        changes[method] = [row["change"] for row in rows]
    show_shares("news", changes)


def english_to_french(model, output, options):
    parts = ("train", "NR <= 5000"), ("val", "NR <= 100"), ("test_2016", "NR <= 300")
    train, dev, test = (multi30k(*part, ("en", "fr")) for part in parts)
    _, (row,), timing = verdict(model, output, f"{train} --dev {dev} --test {test} {options}")
    note = f"[{row['parent']:.1f} to {row['new']:.1f}, p = {row['p_value']:.3f}, {timing.cpu:.0f} CPU s]"
    return row["change"], note


def pretrained():
    gain, note = english_to_french("hf:google-t5/t5-small", "t5-captions", "--to fr --method plain --steps 80")
    show("t5-small adapted to captions, BLEU gained", gain, at_least=0, note=note)


def time_limit():
    """The share of a six-minute budget that a large model spends in training steps."""
    train, dev = (multi30k(*part, ("en", "fr")) for part in (("train", "NR <= 5000"), ("val", "NR <= 500")))
    shutil.rmtree(WORK / "t5-timed", ignore_errors=True)
    found, (row,), timing = verdict("hf:google-t5/t5-small", "t5-timed", f"{train} --dev {dev} --to fr --minutes 6")
    seconds = json.loads((WORK / "t5-timed/work/huggingface/record.json").read_text())["training_seconds"]
    note = f"[{found['steps']} steps, {timing.wall:.0f} s, {timing.megabytes:.0f} MB, {row['change']:+.1f} BLEU on dev]"
    show("t5-small, % of six minutes spent in training", 100 * seconds / 360, at_least=70, note=note)


def toolkits():
    train, dev, test = (tico19(rows, ("en", "fr")) for rows in ("NR % 7 > 2", "NR % 21 == 0", "NR % 7 == 1"))
    for backend in trainers.TUNED:
        model = trainers.tuned(backend)
        _, (row,), _ = verdict(model, f"{backend}-health", f"{train} --dev {dev} --test {test}")
        show(f"{backend} adapted to health text, BLEU gained", row["change"], at_least=0)
        show(f"{backend} adapted to health text, p-value", row["p_value"], at_most=0.05)
        measure(f"{MTKIT} backtranslate {model} {data('val.en')} -q -o synthetic.tsv")
        show(f"{backend}, pairs from back-translating 1,014 lines", len(lines("synthetic.tsv")))


def monolingual():
    real, text = multi30k("train", "NR <= 5000", ("en", "fr")), made("rest.fr", f"tail -n +5001 {data('train.fr')}")
    start, scores = f"{MTKIT} train en fr {real} --dev {data('val.en')} --dev {data('val.fr')} --steps 1200", []
    for model, options in ("pairs-alone", ""), ("with-text", f"--mono fr={text.name}"):
        timing = measure(f"{start} {options} -o {model} {ONE_CORE}")
        scores.append(bleu(translation(model, "test_2016"), "test_2016"))
        show(f"{model}, BLEU", scores[-1], note=f"[{timing.cpu:.0f} CPU s]")
    show("BLEU gained from 24,000 monolingual sentences", scores[1] - scores[0], at_least=4)


def speed():
    model, text = trainers.tuned("fairseq"), made("multi30k.5000.en", f"tail -n 5000 {data('train.en')}").name
    peer = trainers.own_command("fairseq", model, text, beam=5)  # its default
    compare("backtranslate against fairseq-generate", f"{MTKIT} backtranslate {model} {text} -q", peer, at_least=8)
    for copies in (1, 4):
        text = made(f"multi30k.x{copies}.en", f"cat {' '.join([data('train.en')] * copies)}").name
        timing = measure(f"{MTKIT} backtranslate {model} {text} -q -o synthetic.tsv", one_core=True)
        show(
            f"MB for {29_000 * copies:,} lines",
            timing.megabytes,
            note=f"[{29_000 * copies / timing.cpu:,.0f} a second]",
        )


def selection():
    hidden, sample = (tico19(f"NR % 2 == {odd}") for odd in (1, 0))
    pool = made("hidden.tsv", f"cat {europarl('tsv').name} {hidden} | {MTKIT} shuffle -q").name
    size = len(lines(pool))
    for what, fields in ("both sides", "1,2"), ("English", "2"):
        own, text, sought = (
            made(f"{fields}.{name}", f"cut -f {fields} {name}").name for name in (sample, pool, hidden)
        )
        timing = measure(f"{MTKIT} select {own} {text} --top {size // 100} -q -o selected.tsv", 2, one_core=True)
        found = set(lines("selected.tsv"))
        share = sum(line in found for line in lines(sought)) / len(lines(sought))
        show(f"select, {what}: % of the hidden lines in the top 1%", 100 * share, at_least=90)
        show(
            f"select, {what}: lines a second", size / timing.cpu, at_least=100_000, note=f"[{timing.megabytes:.0f} MB]"
        )


if __name__ == "__main__":
    main(captions, health, news, pretrained, time_limit, toolkits, monolingual, speed, selection)
