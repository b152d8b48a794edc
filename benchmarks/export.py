"""How often each export gives the same translation as `mtkit translate`, in an environment without mtkit.

MTKIT_EXPORT_PYTHON names the Python of an environment that has argostranslate and transformers. MTKIT_MODEL names an
English to French model of Multi30k; for the transformers part, it must have sinusoidal positions.
"""

import os
import shlex
import sys

from harness import MTKIT, ROOT, WORK, made, main, measure, show, unpacked
from sacrebleu import corpus_bleu

LINES = 300
RUNNER = shlex.quote(str(ROOT / "benchmarks" / "export_runner.py"))


def setting(name):
    return shlex.quote(os.environ.get(name) or sys.exit(f"set {name}; see the top of this file"))


def sample(language):
    whole = unpacked(f"multi30k-test_2016.{language}", f"multi30k/test_2016.{language}.xz")
    return made(f"export-sample.{language}", f"head -{LINES} {whole.name}")


def lines(path):
    return path.read_text(encoding="utf-8").split("\n")[:-1]


def translations(command):
    output = WORK / f"export-{os.getpid()}.txt"
    measure(f"{command} < {sample('en').name} > {output.name}")
    return lines(output)


def agreement(format, model, path, program, like_the_export=None):
    """`like_the_export` holds the options that make mtkit compute as the other program does."""
    measure(f"{MTKIT} export {model} --format {format} -o {path} -q")
    exported = translations(f"{setting('MTKIT_EXPORT_PYTHON')} {program}")
    references = [lines(sample("fr"))]
    for options in ("", like_the_export) if like_the_export else ("",):
        ours = translations(f"{MTKIT} translate {model} -q {options}")
        same = sum(one == other for one, other in zip(ours, exported, strict=True))
        scores = (corpus_bleu(output, references).score for output in (exported, ours))
        note = "[{:.1f} BLEU against {:.1f}]".format(*scores)
        what = f"{format}: % the same as translate {options}"
        show(what, 100 * same / len(ours), at_least=None if options else 95, note=note)


def ctranslate2():
    agreement("ctranslate2", setting("MTKIT_MODEL"), "export-ct2", "export-ct2/translate.py")


def argos():
    path = "export.argosmodel"
    agreement("argos", setting("MTKIT_MODEL"), path, f"{RUNNER} argos {path}", "--length-penalty 0.2")


def transformers():
    path = "export-transformers"
    agreement("transformers", setting("MTKIT_MODEL"), path, f"{RUNNER} transformers {path}", "--precision float32")


if __name__ == "__main__":
    main(ctranslate2, argos, transformers)
