"""Does a search end with a config that is at least as good on test as its start? LoResMT, English to Irish.

MTKIT_MINUTES sets the length of the search (30), and MTKIT_PRESET its start (by default, what `train` would fit).
The start and the result then train for a sixth of that time each, with a seed that the search has not used.
"""

import json
import os
import shutil

from harness import MTKIT, WORK, main, measure, show
from low_resource import bleu, covid, loresmt, train

MINUTES = float(os.environ.get("MTKIT_MINUTES", 30))
START = f"--preset {os.environ['MTKIT_PRESET']}" if os.environ.get("MTKIT_PRESET") else ""


def irish():
    job = f"en ga {covid()} --dev {loresmt('dev.en')} --dev {loresmt('dev.ga')}"
    shutil.rmtree(WORK / "search", ignore_errors=True)
    timing = measure(f"{MTKIT} tune {job} {START} --minutes {MINUTES} --trial-minutes {MINUTES / 30} -o search")
    record = json.loads((WORK / "search" / "trials.json").read_text())
    show("tune: minutes", timing.wall / 60, at_most=MINUTES, note=f"[{len(record['trials'])} trials]")

    def on_test(model, options):
        note = train(model, f"{job} {options} --minutes {MINUTES / 6} --seed 7")
        return bleu(model, loresmt("test.en2ga.en"), loresmt("test.en2ga.ga"), lowercase=True), note

    start, note = on_test("tune-start", START)
    show("the start: case-insensitive test BLEU", start, note=note)
    if not record["verdict"]["winner"]:
        print("The search kept the start, so its config is the same model.")
        return
    tuned, note = on_test("tune-winner", "--config search/best.toml")
    show("the search's config: case-insensitive test BLEU", tuned, at_least=round(start, 2), note=note)


if __name__ == "__main__":
    main(irish)
