"""`mtkit translate` beside a plain CTranslate2 script, with the same weights, beam, precision and cores.

MTKIT_MODEL=folder python benchmarks/translate.py [own-model] [pretrained] [shortlist]

The folder holds a model from English, trained with SentencePiece on raw text (the default).
"""

import os
import shlex
import sys
from pathlib import Path

from harness import MTKIT, PYTHON, WORK, compare, made, main, measure, show, unpacked
from toolkits import bleu, data, translation

from mtkit.models.artifacts import CTRANSLATE2, CTRANSLATE2_INT8
from mtkit.models.loading import open_model

# What CTranslate2's quick start and performance tips lead to: all lines in one call, sorted into batches.
PLAIN = """
import os, sys
import ctranslate2, sentencepiece

export, subwords, beam, prompt = sys.argv[1:]
pieces = sentencepiece.SentencePieceProcessor(model_file=subwords)
sources = pieces.encode([prompt + line.strip() for line in sys.stdin], out_type=str)
if prompt:
    sources = [source + ["</s>"] for source in sources]
cores = len(os.sched_getaffinity(0))
threads = {"inter_threads": cores, "intra_threads": 1} if len(sources) > 32 else {"intra_threads": cores}
translator = ctranslate2.Translator(export, compute_type="int8", **threads)
for result in translator.translate_batch(sources, beam_size=int(beam), max_batch_size=32):
    print(pieces.decode(result.hypotheses[0]))
"""


def inputs(*sizes):
    """Captions, like the training data, and news, which is longer and unlike it."""
    sets = {
        "captions": unpacked("multi30k.en", "multi30k/train.en.xz"),
        "news": unpacked("ntrex.en", "ntrex/test.en.xz"),
    }
    for kind, count in sizes:
        yield f"{count:,} lines of {kind}", made(f"{kind}.{count}.en", f"tail -n {count} {sets[kind].name}").name


def race(name, model, export, subwords, sizes, prompt="", beams=(4, 1), at_least=1):
    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / "plain.py").write_text(PLAIN)
    for beam in beams:
        for what, file in inputs(*sizes):
            ours = f"{MTKIT} translate {shlex.join(model)} --beam {beam} -q < {file}"
            peer = f"{PYTHON} plain.py {shlex.join([str(export), str(subwords), str(beam), prompt])} < {file}"
            compare(f"{name}, beam {beam}, {what}, one core", ours, peer, at_least=at_least)
            compare(f"{name}, beam {beam}, {what}, all cores", ours, peer, at_least=at_least, one_core=False)


def own_model():
    if "MTKIT_MODEL" not in os.environ:
        sys.exit("set MTKIT_MODEL to a model folder that translates from English")
    folder = open_model(str(Path(os.environ["MTKIT_MODEL"]).resolve()))
    sizes = [("captions", 1), ("captions", 100), ("captions", 1000), ("captions", 10000), ("news", 500)]
    race(
        "own model", [str(folder.path)], folder.path / CTRANSLATE2.path, folder.preprocessing / "subwords.model", sizes
    )


def pretrained():
    from huggingface_hub import hf_hub_download

    name = "google-t5/t5-small"
    export = open_model(f"hf:{name}").path / CTRANSLATE2_INT8.path
    subwords = hf_hub_download(name, "spiece.model")
    sizes = [("captions", 1), ("news", 20), ("captions", 200)]
    race("t5-small", [f"hf:{name}", "--to", "de"], export, subwords, sizes, "translate English to German: ", beams=(4,))


def shortlist():
    """A model of 16,000 pieces, trained for a few minutes and kept."""
    files = f"{data('train.en')} {data('train.fr')} --dev {data('val.en')} --dev {data('val.fr')}"
    measure(f"{MTKIT} train en fr {files} -o wide --steps 600 --set vocab_size=16000 --set threads=1 -q")
    folder = open_model(str(WORK / "wide"))
    whole, short = (bleu(translation("wide", "test_2016", option), "test_2016") for option in ("", "--shortlist"))
    show("BLEU lost to the shortlist", whole - short, at_most=0.2, note=f"[{short:.2f} against {whole:.2f}]")
    subwords, sizes = folder.preprocessing / "subwords.model", [("captions", 5000), ("news", 500)]
    race("shortlist", ["wide", "--shortlist"], folder.path / CTRANSLATE2.path, subwords, sizes, beams=(4,), at_least=2)


if __name__ == "__main__":
    main(own_model, pretrained, shortlist)
