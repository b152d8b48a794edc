"""t5-small distilled on the English side of Multi30k alone, and compared with its student in French on test_2016.

python benchmarks/distill.py [train] [compare]

`train` takes MTKIT_MINUTES (by default 45) on MTKIT_THREADS (by default 2), and `compare` about three minutes.
MTKIT_LINES cuts every file short, for a quick trial. The French side of the training data is never read.
"""

import json
import os
import shutil
import time

from harness import MTKIT, WORK, made, main, measure, show
from sacrebleu import corpus_bleu
from toolkits import data, lines

import mtkit

TEACHER, STUDENT = "hf:google-t5/t5-small", "t5-student"
MINUTES = float(os.environ.get("MTKIT_MINUTES", 45))
THREADS = int(os.environ.get("MTKIT_THREADS", 2))
LINES = os.environ.get("MTKIT_LINES")


def part(name):
    return made(f"multi30k.{LINES}.{name}", f"head -n {LINES} {data(name)}").name if LINES else data(name)


def train():
    shutil.rmtree(WORK / STUDENT, ignore_errors=True)
    mtkit.load(TEACHER, target="fr")  # downloading and converting it are not part of the job
    files = f"{part('train.en')} --dev {part('val.en')} --dev {part('val.fr')}"
    options = f"--to fr --minutes {MINUTES} --set threads={THREADS} --report {STUDENT}.json"
    timing = measure(f"{MTKIT} distill {TEACHER} {files} -o {STUDENT} {options} >&2")
    details = json.loads((WORK / f"{STUDENT}.json").read_text())["details"]
    effort = f"[{details['steps']:,} steps on {details['pairs']:,} pairs]"
    show("minutes in all", timing.wall / 60, at_most=MINUTES, note=effort)


def tested(model, **options):
    """BLEU, and lines a second in the better of two runs, of a loaded model with its default search."""
    translator = mtkit.load(model, target="fr", threads=THREADS)
    sources, seconds = lines(part("test_2016.en")), []
    for _ in range(2):
        started = time.perf_counter()
        translations = translator.translate(sources, **options)
        seconds.append(time.perf_counter() - started)
    return corpus_bleu(translations, [lines(part("test_2016.fr"))]).score, len(sources) / min(seconds)


def compare():
    (teacher_bleu, teacher_speed), (bleu, speed) = tested(TEACHER), tested(WORK / STUDENT)
    show("BLEU lost", teacher_bleu - bleu, at_most=1.5, note=f"[{bleu:.2f} against {teacher_bleu:.2f}]")
    speeds = f"[{speed:,.0f} against {teacher_speed:,.1f} lines a second]"
    show("times as fast, each with its default search", speed / teacher_speed, at_least=30, note=speeds)
    greedy_bleu, greedy_speed = tested(TEACHER, beam=1)
    show("times as fast as the teacher's greedy search", speed / greedy_speed, note=f"[it has {greedy_bleu:.2f} BLEU]")
    size = sum(file.stat().st_size for file in (WORK / STUDENT).rglob("*") if file.is_file())
    show("the student's whole folder, MB", size / 1e6, at_most=10)


if __name__ == "__main__":
    main(train, compare)
