"""`mtkit translate` beside a plain CTranslate2 script, with the same weights, beam, precision and cores.

MTKIT_MODEL=folder python benchmarks/translate.py [PART...]

The parts are own-model, default-options, long-line, pretrained, shortlist and gpu.

The folder holds a model trained with SentencePiece on raw text (the default). It translates from
English; for `default-options` and `gpu` it may translate from French instead.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import sacrebleu
from harness import MTKIT, PYTHON, WORK, compare, europarl, made, main, measure, show, unpacked
from toolkits import bleu, data, translation

from mtkit.inference.runtimes.cuda import gpu_memories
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

# The same on a GPU, in half precision and in large batches, as the performance tips advise.
PLAIN_GPU = """
import sys
import ctranslate2, sentencepiece
from mtkit.inference.runtimes.cuda import load_cublas

export, subwords, device = sys.argv[1:]
load_cublas()
pieces = sentencepiece.SentencePieceProcessor(model_file=subwords)
sources = pieces.encode([line.strip() for line in sys.stdin], out_type=str)
translator = ctranslate2.Translator(export, device, compute_type="float16" if device == "cuda" else "int8")
for result in translator.translate_batch(sources, beam_size=4, max_batch_size=4096, batch_type="tokens"):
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


def given_model():
    if "MTKIT_MODEL" not in os.environ:
        sys.exit("set MTKIT_MODEL to a model folder")
    return open_model(str(Path(os.environ["MTKIT_MODEL"]).resolve()))


def corpus_bleu(output, references):
    translations = (WORK / output).read_text().splitlines()
    return sacrebleu.corpus_bleu(translations, [references.read_text().splitlines()]).score


def own_model():
    folder = given_model()
    sizes = [("captions", 1), ("captions", 100), ("captions", 1000), ("captions", 10000), ("news", 500)]
    race(
        "own model", [str(folder.path)], folder.path / CTRANSLATE2.path, folder.preprocessing / "subwords.model", sizes
    )


def default_options():
    """Speed and BLEU at beam 4 on one core, with the stages on. MTKIT_TEST_SET is `news` or `captions`."""
    folder, name = given_model(), os.environ.get("MTKIT_TEST_SET", "news")
    pattern = {"news": "wmt-news/newstest2014.fr-en.{}.xz", "captions": "multi30k/test_2016.{}.xz"}[name]
    source, references = (unpacked(f"test-{name}.{one}", pattern.format(one)) for one in folder.manifest.languages)
    (WORK / "plain.py").write_text(PLAIN)
    files = [str(folder.path / CTRANSLATE2.path), str(folder.preprocessing / "subwords.model")]
    ours = f"{MTKIT} translate {shlex.quote(str(folder.path))} --beam 4 --device cpu -q < {source.name} > ours.out"
    peer = f"{PYTHON} plain.py {shlex.join(files)} 4 '' < {source.name} > plain.out"
    compare(f"default options, beam 4, {name}, one core", ours, peer, at_least=1.5, repeats=1)
    mine, theirs = corpus_bleu("ours.out", references), corpus_bleu("plain.out", references)
    show("BLEU above the plain script's", mine - theirs, at_least=-0.2, note=f"[{mine:.2f} against {theirs:.2f}]")


def long_line():
    """One line with no punctuation, which must be cut between words. Start-up is not counted."""
    translate = f"{MTKIT} translate {shlex.quote(str(given_model().path))} --device cpu -q"
    text = f"tr -cd 'a-zA-Z \\n' < {unpacked('multi30k.en', 'multi30k/train.en.xz').name} | paste -sd ' ' > words"
    measure(text)
    start, short, long = (
        measure(f"head -c {size} words | {translate}", one_core=True).cpu for size in (1100, 11_100, 101_100)
    )
    show("one line: the time for ten times the text", (long - start) / (short - start), at_most=12)


def on_gpu(model, lines=None):
    """The whole command on Europarl at beam 4. Without a GPU, it runs the same code on the CPU with a few lines."""
    folder, has_gpu = open_model(str(Path(model).resolve())), bool(gpu_memories())
    device, lines = "cuda" if has_gpu else "cpu", lines or (200_000 if has_gpu else 100)
    language = folder.manifest.languages[0]
    file = made(f"europarl.{lines}.{language}", f"head -n {lines} {europarl(language).name}")
    words = len(file.read_text().split())
    options = "--device cuda:0" if has_gpu else "--device cpu --runtime torch"
    ours = measure(f"{MTKIT} translate {shlex.quote(str(folder.path))} {file.name} --beam 4 {options} -o ours.out").wall
    what = f"translate, beam 4, {lines:,} lines, {device}"
    show(f"{what}: words a second", words / ours, at_least=80_000 if has_gpu else None, note=f"[{ours:.1f} s]")
    (WORK / "plain_gpu.py").write_text(PLAIN_GPU)
    arguments = shlex.join([str(folder.path / CTRANSLATE2.path), str(folder.preprocessing / "subwords.model"), device])
    try:
        theirs = measure(f"{PYTHON} plain_gpu.py {arguments} < {file.name} > plain.out").wall
    except subprocess.CalledProcessError:
        print("the plain CTranslate2 script does not run here; it needs the cuda extra")
        return
    show(f"{what}: times the plain script", theirs / ours, at_least=2 if has_gpu else None, note=f"[{theirs:.1f} s]")
    show("BLEU of our output against the plain script's", corpus_bleu("ours.out", WORK / "plain.out"))


def gpu():
    on_gpu(given_model().path)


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
    whole, short = (bleu(translation("wide", "test_2016", option), "test_2016") for option in ("--no-shortlist", ""))
    show("BLEU lost to the shortlist", whole - short, at_most=0.2, note=f"[{short:.2f} against {whole:.2f}]")
    subwords, sizes = folder.preprocessing / "subwords.model", [("captions", 5000), ("news", 500)]
    race("shortlist", ["wide"], folder.path / CTRANSLATE2.path, subwords, sizes, beams=(4,), at_least=2)


if __name__ == "__main__":
    main(own_model, default_options, long_line, pretrained, shortlist, gpu)
