"""Multi30k English to French, with and without augmentation: python benchmarks/augmentation.py [PART ...]

The two models take about four minutes each on one core. Folders named multi30k and multi30k-plain in the work folder
(MTKIT_BENCH) are used as they are. MTKIT_STEPS sets the length of new ones. A caption model cannot translate Reddit, so
`noisy` trains two models of its own, on subtitles, Tatoeba and some Europarl.
"""

import json
import os
import random
import re
from difflib import SequenceMatcher
from functools import cache
from itertools import pairwise

from harness import MTKIT, WORK, europarl, made, main, measure, show, unpacked
from sacrebleu import corpus_bleu, corpus_chrf

import mtkit

MODELS = ("multi30k-plain", "multi30k")
DESIGN_LINES = 400  # the noise was designed on the start of RoCS-MT, so that part is not scored


def data(name):
    return unpacked(f"multi30k.{name}", f"multi30k/{name}.xz")


def lines(path):
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def dialogue(language):
    subtitles = unpacked(f"subtitles.{language}", f"opensubtitles-fr-en/*.{language}.xz")
    tatoeba = unpacked(f"tatoeba.{language}", f"tatoeba-fr-en/*.{language}.xz")
    return made(f"dialogue.{language}", f"cat {subtitles} {tatoeba}; head -n 15000 {europarl(language)}")


@cache
def trained(model):
    if not (WORK / model / "ctranslate2").exists():
        files = f"{data('train.en')} {data('train.fr')} --dev {data('val.en')} --dev {data('val.fr')}"
        if model.startswith("dialogue"):
            files = f"{dialogue('en')} {dialogue('fr')}"
        settings = "--set threads=1 --set augmentation=0" if model.endswith("-plain") else "--set threads=1"
        steps = os.environ.get("MTKIT_STEPS", 1500)
        command = f"{MTKIT} train en fr {files} --steps {steps} {settings} -q -o {model}"
        measure(command, one_core=True)
    return WORK / model


def translate(model, sources):
    return mtkit.load(trained(model), threads=1).translate(sources)


def clean():
    sources, references = lines(data("test_2016.en")), lines(data("test_2016.fr"))
    plain, augmented = (corpus_bleu(translate(model, sources), [references]).score for model in MODELS)
    show("test_2016, BLEU lost", plain - augmented, at_most=0.3, note=f"[{augmented:.2f} against {plain:.2f}]")


def speed():
    """Over the whole run, with its preparation and validation. The machine must be quiet while the models train."""
    speeds = []
    for model in MODELS:
        log = [json.loads(line) for line in lines(trained(model) / "metrics.jsonl")]
        steps = [entry for entry in log if entry["tokens_per_second"]]
        tokens = sum(
            (later["seconds"] - earlier["seconds"]) * later["tokens_per_second"]
            for earlier, later in pairwise(log)
            if later in steps
        )
        speeds.append(tokens / log[-1]["seconds"])
    plain, augmented = speeds
    note = f"[{augmented:,.0f} against {plain:,.0f}]"
    show("target tokens a second, % lost", 100 * (1 - augmented / plain), at_most=5, note=note)


def rocs(name):
    return lines(unpacked(f"rocs.{name}", f"noisy-text/rocs.{name}.xz"))[DESIGN_LINES:]


def noisy():
    """Reddit comments as they were typed, against the same comments normalised by hand."""
    show_losses(("dialogue-plain", "dialogue"), rocs("raw.en"), rocs("norm.en"), rocs("ref.fr"))


def misspelt():
    """Captions, which the models can translate, with one word of each spelt as someone spelt it on Reddit."""
    spellings = {}
    for typed, normalised in zip(rocs("raw.en"), rocs("norm.en"), strict=True):
        right, wrong = (re.findall(r"[a-z]+", text.lower()) for text in (normalised, typed))
        for change, start, end, typed_start, typed_end in SequenceMatcher(None, right, wrong).get_opcodes():
            if change == "replace" and end - start == typed_end - typed_start == 1 and len(right[start]) > 3:
                spellings.setdefault(right[start], []).append(wrong[typed_start])
    draw, rows = random.Random(1), []
    for source, reference in zip(lines(data("test_2016.en")), lines(data("test_2016.fr")), strict=True):
        if words := [word for word in re.findall(r"\w+", source) if word in spellings]:
            word = draw.choice(words)
            rows.append((re.sub(rf"\b{word}\b", draw.choice(spellings[word]), source, count=1), source, reference))
    show_losses(MODELS, *map(list, zip(*rows, strict=True)))


def show_losses(models, raw, normalised, references):
    outputs = [(translate(model, raw), translate(model, normalised)) for model in models]
    for name, metric in (("BLEU", corpus_bleu), ("chrF", corpus_chrf)):
        losses = []
        for model, both in zip(models, outputs, strict=True):
            on_raw, on_normalised = (metric(output, [references]).score for output in both)
            losses.append(on_normalised - on_raw)
            show(f"{model}, {name} lost on raw text", losses[-1], note=f"[{on_raw:.2f} against {on_normalised:.2f}]")
        show(f"{name} loss that augmentation removes, %", 100 * (1 - losses[1] / losses[0]), at_least=33)


if __name__ == "__main__":
    main(clean, speed, noisy, misspelt)
