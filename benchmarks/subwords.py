"""Subwords beside SentencePiece and subword-nmt: python benchmarks/subwords.py [PART ...]"""

import filecmp
import shlex
import time
from itertools import zip_longest

import sentencepiece
from harness import MTKIT, PYTHON, WORK, compare, europarl, made, main, measure, show, unpacked

from mtkit.text.subwords import load

LEARN_BPE = f"{PYTHON} -m subword_nmt.learn_bpe"
# The library's own loop. Its command would also end lines at U+2028 and the like.
APPLY_BPE = """
import sys
from subword_nmt.apply_bpe import BPE
model = BPE(open(sys.argv[1], encoding="utf-8"))
sys.stdout.writelines(map(model.process_line, sys.stdin))
"""
SPM_TRAIN = """
import sys, sentencepiece
sentencepiece.SentencePieceTrainer.train(
    input=sys.argv[1], model_type=sys.argv[2], vocab_size=int(sys.argv[3]), model_prefix=sys.argv[4],
    hard_vocab_limit=False, minloglevel=2)
"""


def script(text):
    return f"{PYTHON} -W ignore -c {shlex.quote(text)}"


def texts():
    """Both sides of Europarl in one column; captions; every NTREX language, in which few words come again."""
    europarl("fr"), europarl("en")
    unpacked("ntrex.raw", "ntrex/test.??.xz")
    return {
        "Europarl": made("europarl.both", "cat europarl.fr europarl.en"),
        "Multi30k": unpacked("multi30k.both", "multi30k/train.[ef][nr].xz"),
        "NTREX": made("ntrex.all", r"sed 's/\r$//; s/^\xef\xbb\xbf//' ntrex.raw"),
    }


def model_for(text, kind):
    """A model of 16,000 merges or pieces; SentencePiece's are its own, with its default settings."""
    part = made(f"{text.name}.part-of", f"awk 'NR % {1 + text.stat().st_size // 20_000_000} == 0' {text.name}")
    name = f"{text.name}.{kind}"
    if kind == "codes":
        return made(name, f"{MTKIT} bpe-train -q {part.name} --merges 16000 -o -")
    return made(name, f"{script(SPM_TRAIN)} {part.name} {kind} 16000 {name} && cat {name}.model")


def differing_lines(what, ours, theirs):
    with (WORK / ours).open("rb") as first, (WORK / theirs).open("rb") as second:
        show(f"{what}: differing lines", sum(a != b for a, b in zip_longest(first, second)), at_most=0)


def bpe_train():
    for (name, text), merges in zip(texts().items(), (32000, 10000, 2000), strict=True):
        # subword-nmt takes a tab for a letter.
        text = made(f"{text.name}.no-tabs", rf"tr '\t' ' ' < {text.name}")
        ours = f"{MTKIT} bpe-train -q {text.name} --merges {merges} -o ours.codes"
        peer = f"{LEARN_BPE} -s {merges} < {text.name} > peer.codes 2> /dev/null"
        compare(f"bpe-train, {name}, {merges:,} merges, times subword-nmt", ours, peer, at_least=5, repeats=2)
        show("  same codes", filecmp.cmp(WORK / "ours.codes", WORK / "peer.codes", shallow=False), at_least=1)


def spm_train():
    """Both learn from the same text, on all cores; for unigram, no more than mtkit's default sample."""
    for name, whole in texts().items():
        for kind in ("bpe", "unigram"):
            text = made(f"{whole.name}.30mb", f"head -n 180000 {whole.name}") if kind == "unigram" else whole
            ours = f"{MTKIT} spm-train -q {text.name} --type {kind} --vocab-size 16000 --sample-mb 999 -o ours.model"
            peer = f"{script(SPM_TRAIN)} {text.name} {kind} 16000 peer"
            compare(
                f"spm-train, {kind}, {name}, times SentencePiece", ours, peer, at_least=1, repeats=1, one_core=False
            )


def encode_bpe():
    for name, text in texts().items():
        codes = model_for(text, "codes").name
        ours = f"{MTKIT} encode -q -j 1 {codes} {text.name} > ours.pieces"
        peer = f"{script(APPLY_BPE)} {codes} < {text.name} > peer.pieces"
        compare(f"encode, {name}, times subword-nmt", ours, peer, at_least=10 if name == "Europarl" else None)
        differing_lines("  encode", "ours.pieces", "peer.pieces")


def encode_spm():
    """Our whole command, and our Python call, beside the library's batch call alone."""
    for name, text in texts().items():
        lines = text.read_bytes().decode().split("\n")[:-1]
        for kind in ("bpe", "unigram"):
            model, target = model_for(text, kind), 2 if name == "Europarl" else None
            theirs = batch_call(model, lines)
            ours = measure(f"{MTKIT} encode -q -j 1 {model.name} {text.name} > ours.pieces", 2, one_core=True).cpu
            note = f"[{ours:.2f} s against {theirs:.2f} s]"
            show(f"encode, {kind}, {name}, times the batch call", theirs / ours, at_least=target, note=note)
            differing_lines("  encode", "ours.pieces", "peer.pieces")
            started = time.process_time()
            load(model).encode(lines)
            show("  from Python", theirs / (time.process_time() - started), at_least=target)


def batch_call(model, lines):
    """Seconds in the library, in batches so small that collecting garbage does not slow it."""
    library, seconds = sentencepiece.SentencePieceProcessor(str(model), num_threads=1), 0.0
    with (WORK / "peer.pieces").open("w", encoding="utf-8") as output:
        for first in range(0, len(lines), 500):
            started = time.process_time()
            encoded = library.encode(lines[first : first + 500], out_type=str)
            seconds += time.process_time() - started
            output.writelines(" ".join(pieces) + "\n" for pieces in encoded)
    return seconds


def memory():
    corpus = europarl("tsv").name
    for copies in (1, 10):
        feed = f"for copy in $(seq {copies}); do cat {corpus}; done"
        peak = measure(f"{feed} | {MTKIT} spm-train -q -o ours.model").megabytes
        show(f"spm-train, {copies} times Europarl, MB", peak)
    model = model_for(texts()["Europarl"], "unigram").name
    show("encode, Europarl, MB", measure(f"{MTKIT} encode -q {model} {corpus}").megabytes, at_most=400)


if __name__ == "__main__":
    main(bpe_train, spm_train, encode_bpe, encode_spm, memory)
