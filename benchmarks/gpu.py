"""Every check of training and translating on one GPU. The targets are for an H100 or an H200.

python benchmarks/gpu.py [tests] [tokens] [one-minute] [loss] [ten-minutes] [translating]

All parts take about half an hour. MTKIT_DEVICE=cpu runs them very small, on packed rows, which checks only this script.
"""

import os
import shutil

import translate
from harness import MTKIT, PYTHON, ROOT, WORK, europarl, made, main, measure, show, unpacked
from sacrebleu import corpus_bleu
from toolkits import bleu, data, lines, metrics, translation

from mtkit.training.schedule import TrainerState

DEVICE = os.environ.get("MTKIT_DEVICE", "cuda")
FULL = DEVICE == "cuda"
ON_DEVICE = f"--set device={DEVICE} --set batching=rows"
SHRUNK = "--set encoder_layers=1 --set decoder_layers=1 --set width=32 --set vocab_size=500 --set batch_tokens=256"
SIZE = "" if FULL else f"{SHRUNK} --set heads=2 --set feed_forward=32 --set threads=1"


def news(year, language):
    name = unpacked(f"newstest{year}.{language}", f"wmt-news/newstest{year}.fr-en.{language}.xz").name
    return name if FULL else made(f"few.{name}", f"head -20 {name}").name


def proceedings():
    """Europarl from English to French, with a dev set."""
    pairs = made("europarl.en-fr.tsv", f"paste {europarl('en').name} {europarl('fr').name}").name
    if not FULL:
        pairs = made("few.europarl.tsv", f"head -2000 {pairs}").name
    return f"{pairs} --dev {news(2013, 'en')} --dev {news(2013, 'fr')}"


def captions():
    return f"{data('train.en')} {data('train.fr')} --dev {data('val.en')} --dev {data('val.fr')}"


def train(model, files, options):
    shutil.rmtree(WORK / model, ignore_errors=True)
    return measure(f"{MTKIT} train en fr {files} -o {model} {options} {SIZE} -q")


def tests():
    measure(f"cd {ROOT}; MTKIT_TEST_DEVICE={DEVICE} {PYTHON} -m pytest -q tests/gpu >&2")


def tokens():
    """Over the wall time between log lines, so that every wait for a batch counts."""
    for preset, steps, target in (("base", 1000, 700_000), ("big", 300, 330_000)):
        steps, compiling = (steps, "always") if FULL else (40, "never")
        options = f"--preset {preset} --steps {steps} --set compile={compiling} --set validate_every=100000"
        train("gpu-speed", proceedings(), f"{options} {ON_DEVICE}")
        rows = [row for row in metrics("gpu-speed") if steps / 4 < row["step"] < steps]
        seconds = rows[-1]["seconds"] - rows[0]["seconds"]
        count = sum(row["tokens"] for row in rows[1:])
        show(f"{preset}, target tokens a second", count / seconds, at_least=target)


def one_minute():
    timing = train("gpu-captions", captions(), f"--minutes {1 if FULL else 0.3} {ON_DEVICE}")
    note = f"[{metrics('gpu-captions')[-1]['step']:,} steps, {timing.wall:.0f} s]"
    score = bleu(translation("gpu-captions", "test_2016"), "test_2016")
    show("Multi30k en-fr, --minutes 1: BLEU", score, at_least=60, note=note)


def loss():
    """The mean over steps 151 to 200. Rows mix lengths and hold more pairs, so the batches are not the same."""
    losses = []
    for options in ("--set device=cpu", f"{ON_DEVICE} --set compile={'always' if FULL else 'never'}"):
        train("gpu-loss", captions(), f"--steps 200 {options}")
        rows = [row for row in metrics("gpu-loss") if row["step"] > 150 and row["loss"]]
        losses.append(sum(row["loss"] * row["tokens"] for row in rows) / sum(row["tokens"] for row in rows))
    note = f"[{losses[1]:.3f} against {losses[0]:.3f}]"
    show("loss after 200 steps: % from the CPU's", 100 * abs(losses[1] / losses[0] - 1), at_most=2, note=note)


def ten_minutes():
    timing = train("gpu-europarl", proceedings(), f"--minutes {10 if FULL else 0.3} {ON_DEVICE}")
    state = TrainerState.load(WORK / "gpu-europarl/work/native/record.json")
    show("Europarl, --minutes 10: % in steps", 100 * state.training_seconds / timing.wall, at_least=85)
    measure(f"{MTKIT} translate gpu-europarl {news(2014, 'en')} -q -o gpu.out")
    show("BLEU on newstest2014", corpus_bleu(lines("gpu.out"), [lines(news(2014, "fr"))]).score)


def translating():
    """With the model of the part before, which is `base` on these cards."""
    if not (WORK / "gpu-europarl").exists():
        ten_minutes()
    translate.on_gpu(WORK / "gpu-europarl")


if __name__ == "__main__":
    main(tests, tokens, one_minute, loss, ten_minutes, translating)
