"""Recurrent models beside the Transformer at equal time, on Multi30k English to French and one core.

python benchmarks/recurrent.py

Each of the five trains for 2 minutes, or MTKIT_MINUTES. The time for learning the vectors comes on top, and is shown.
"""

import os
import shutil

from harness import MTKIT, WORK, main, measure
from toolkits import bleu, data, lines, metrics

MINUTES = os.environ.get("MTKIT_MINUTES", 2)


def row(what, model, options):
    shutil.rmtree(WORK / model, ignore_errors=True)
    files = f"{data('train.en')} {data('train.fr')} --dev {data('val.en')} --dev {data('val.fr')}"
    measure(f"{MTKIT} train en fr {files} -o {model} --minutes {MINUTES} {options} -q", one_core=True)
    timing = measure(f"{MTKIT} translate {model} {data('test_2016.en')} -q -o {model}.out", one_core=True)
    score = bleu(lines(f"{model}.out"), "test_2016")
    print(f"{what:<32}{metrics(model)[-1]['step']:>8,}{score:>12.1f}{timing.cpu:>24.1f}", flush=True)


def equal_time():
    print(f"{'model':<32}{'steps':>8}{'test BLEU':>12}{'seconds to translate':>24}")
    row("Transformer", "equal-transformer", "")
    row("LSTM with attention", "equal-lstm", "--set architecture=lstm")
    row("LSTM without attention", "equal-blind", "--set architecture=lstm --set attention=false")
    row("GRU with attention", "equal-gru", "--set architecture=gru")
    # The same text and settings give the same subwords, so the vectors fit the next model.
    pieces = f"cat {data('train.en')} {data('train.fr')} | {MTKIT} encode equal-lstm/preprocessing/subwords.model -q"
    timing = measure(f"{pieces} | {MTKIT} embed-train --dim 128 -o pieces.vec -q", one_core=True)
    row("LSTM with attention and vectors", "equal-vectors", "--set architecture=lstm --embeddings pieces.vec")
    print(f"The vectors took {timing.cpu:.0f} seconds more.")


if __name__ == "__main__":
    main(equal_time)
