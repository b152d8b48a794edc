"""Multi30k English to French, with and without augmentation: python benchmarks/augmentation.py [PART ...]

The two models take about four minutes each on one core. Folders named multi30k and multi30k-plain in the work folder
(MTKIT_BENCH) are used as they are. MTKIT_STEPS sets the length of new ones.
"""

import json
import os
import random
from functools import cache
from itertools import pairwise

from harness import MTKIT, WORK, main, measure, show, unpacked
from sacrebleu import corpus_bleu, corpus_chrf

import mtkit

MODELS = {"multi30k-plain": "--set augmentation=0", "multi30k": ""}
DESIGN_LINES = 400  # the noise was designed on the start of RoCS-MT, so that part is not scored
INSERTED = ("{count}", "%s", "%(name)s", "https://example.org/a.html", "😀", "Москва")


def data(name):
    return unpacked(f"multi30k.{name}", f"multi30k/{name}.xz")


def lines(path):
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


@cache
def trained(model):
    if not (WORK / model / "ctranslate2").exists():
        files = f"{data('train.en')} {data('train.fr')} --dev {data('val.en')} --dev {data('val.fr')}"
        steps = os.environ.get("MTKIT_STEPS", 1500)
        command = f"{MTKIT} train en fr {files} --steps {steps} --set threads=1 {MODELS[model]} -q -o {model}"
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


def noisy():
    """Reddit comments as they were typed, against the same comments normalised by hand."""
    names = ("raw.en", "norm.en", "ref.fr")
    raw, normalised, references = (
        lines(unpacked(f"rocs.{name}", f"noisy-text/rocs.{name}.xz"))[DESIGN_LINES:] for name in names
    )
    outputs = [(translate(model, raw), translate(model, normalised)) for model in MODELS]
    for name, metric in (("BLEU", corpus_bleu), ("chrF", corpus_chrf)):
        losses = []
        for model, both in zip(MODELS, outputs, strict=True):
            on_raw, on_normalised = (metric(output, [references]).score for output in both)
            losses.append(on_normalised - on_raw)
            show(f"{model}, {name} lost on raw text", losses[-1], note=f"[{on_raw:.2f} against {on_normalised:.2f}]")
        show(f"{name} loss that augmentation removes, %", 100 * (1 - losses[1] / losses[0]), at_least=33)


def spans():
    """A span is put between two words of each sentence, and is taken out of the output before it is scored."""
    sources, references = lines(data("test_2016.en")), lines(data("test_2016.fr"))
    draw = random.Random(1)
    inserted = draw.choices(INSERTED, k=len(sources))
    changed = []
    for source, span in zip(sources, inserted, strict=True):
        words = source.split()
        words.insert(draw.randrange(1, len(words)), span)
        changed.append(" ".join(words))
    for model in MODELS:
        outputs = list(zip(translate(model, changed), inserted, strict=True))
        show(f"{model}, spans kept, %", 100 * sum(text.count(span) == 1 for text, span in outputs) / len(outputs))
        around = corpus_bleu([text.replace(span, " ") for text, span in outputs], [references]).score
        whole = corpus_bleu(translate(model, sources), [references]).score
        target = None if MODELS[model] else 85
        show(f"{model}, BLEU kept around the spans, %", 100 * around / whole, at_least=target)


if __name__ == "__main__":
    main(clean, speed, noisy, spans)
