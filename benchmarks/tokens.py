"""Tokenisation and casing, compared with opus-fast-mosestokenizer (C++) and sacremoses.

python benchmarks/tokens.py [tokenize] [detokenize] [casing] [other-text] [small] [api] [same-output]
"""

import shlex
import time

from harness import DATA, MTKIT, PYTHON, WORK, compare, europarl, made, main, measure, show, unpacked

SACREMOSES = f"{PYTHON} -m sacremoses -q -j 1"  # one process
FAST_PEER = """
import sys
from mosestokenizer import MosesTokenizer
tokenize = MosesTokenizer(sys.argv[1]).tokenize
sys.stdout.writelines(" ".join(tokenize(line)) + "\\n" for line in sys.stdin)
"""


def _tokens(language, text):
    return made(f"{text}.tok", f"{MTKIT} tokenize {language} --moses -q --columns 1 {text}").name


def _tokenize(label, language, text, at_least=None):
    peer = f"{PYTHON} -c {shlex.quote(FAST_PEER)} {language} < {text}"
    for mode in (" --moses", ""):
        ours = f"{MTKIT} tokenize {language}{mode} -q -j 1 --columns 1 {text}"
        compare(f"tokenize{mode}, {label}, against the C++ peer", ours, peer, at_least=at_least, repeats=2)


def _detokenize(label, language, text, at_least=None):
    tokens = _tokens(language, text)
    plain = made(f"{text}.safe", f"{MTKIT} tokenize {language} -q --columns 1 {text}").name
    peer = measure(f"{SACREMOSES} -l {language} detokenize < {tokens} > peer.lines", one_core=True).cpu
    _same_lines(f"{MTKIT} detokenize {language} --moses -q {tokens}", "peer.lines")
    for mode, file in ((" --moses", tokens), ("", plain)):
        ours = measure(f"{MTKIT} detokenize {language}{mode} -q -j 1 {file}", 2, one_core=True).cpu
        note = f"[{ours:.2f} s against {peer:.2f} s]"
        show(f"detokenize{mode}, {label}, against sacremoses", peer / ours, at_least=at_least, note=note)


def _casing(label, language, text, at_least=None):
    tokens = _tokens(language, text)
    for name, ours, peer, target in [
        ("truecase-train", f"-o {text}.case", f"train-truecase -m {text}.peer-case", at_least),
        ("truecase", f"{text}.case", f"truecase -m {text}.case", at_least),
        ("detruecase", "", "detruecase", None),
    ]:
        commands = f"{MTKIT} {name} {ours} -q -j 1 {tokens}", f"{SACREMOSES} {peer} < {tokens} > peer.{name}"
        compare(f"{name}, {label}, against sacremoses", *commands, at_least=target, repeats=2)
    _same_lines(f"{MTKIT} truecase {text}.case --moses -q {tokens}", "peer.truecase")


def _same_lines(command, theirs):
    measure(f"{command} > ours.lines")
    ours, theirs = ((WORK / name).read_bytes().split(b"\n") for name in ("ours.lines", theirs))
    show("  lines that differ from sacremoses's", sum(a != b for a, b in zip(ours, theirs, strict=True)), at_most=0)


def tokenize():
    for language in ("en", "fr"):
        _tokenize(f"Europarl {language}", language, europarl(language).name, at_least=2)


def detokenize():
    for language in ("en", "fr"):
        _detokenize(f"Europarl {language}", language, europarl(language).name, at_least=10)


def casing():
    _casing("Europarl en", "en", europarl("en").name, at_least=10)


def other_text():
    """The small sets are repeated, which does not help the tokeniser: it has no word cache."""
    crawl = unpacked("paracrawl.tsv", "paracrawl-human/*.tsv.xz").name
    for label, language, once, copies in [
        ("Chinese news", "zh", f"cat {unpacked('ntrex.zh', 'ntrex/test.zh.xz').name}", 200),
        ("Russian news", "ru", f"cat {unpacked('ntrex.ru', 'ntrex/test.ru.xz').name}", 200),
        ("subtitles", "en", f"cat {unpacked('subtitles.en', 'opensubtitles-fr-en/*.en.xz').name}", 20),
        ("crawl", "en", f"cut -f 2 {crawl}", 4),
    ]:
        text = made(f"repeated-{label.split()[0]}", f"for _ in $(seq {copies}); do {once}; done").name
        _tokenize(label, language, text)
        _detokenize(label, language, text)


def small():
    text = made("europarl-1000.en", f"head -n 1000 {europarl('en').name}").name
    for part in (_tokenize, _detokenize, _casing):
        part("1,000 lines", "en", text)


def api():
    from mosestokenizer import MosesTokenizer

    from mtkit.text.tokens import Tokenizer

    lines = europarl("fr").read_text().split("\n")[:100_000]
    ours, peer = Tokenizer("fr"), MosesTokenizer("fr")
    ours(lines[:1])
    for size, total in [(1, 2000), (1000, 100_000), (100_000, 100_000)]:
        started = time.process_time()
        for first in range(0, total, size):
            ours(lines[first : first + size])
        middle = time.process_time()
        for line in lines[:total]:
            " ".join(peer.tokenize(line))
        show(
            f"Tokenizer on lists of {size:,}, against the C++ peer", (time.process_time() - middle) / (middle - started)
        )


def same_output():
    """Count the lines that differ from sacremoses's, on all of NTREX and Europarl."""
    codes = sorted(file.name.split(".")[1] for file in DATA.glob("ntrex/test.??.xz"))
    texts = [(code, unpacked(f"ntrex.{code}", f"ntrex/test.{code}.xz")) for code in codes]
    for language, text in [*texts, ("en", europarl("en")), ("fr", europarl("fr"))]:
        show(f"lines that differ from sacremoses's, {text.name}", _differences(language, text), at_most=0)


def _differences(language, text):
    from sacremoses import MosesDetokenizer, MosesTokenizer, MosesTruecaser

    from mtkit.text.casing import Truecaser, learn_casing
    from mtkit.text.tokens import Detokenizer, Tokenizer

    lines = text.read_bytes().decode("utf-8-sig").split("\n")[:-1]
    tokens = Tokenizer(language, moses=True)(lines)
    model = learn_casing(tokens[::2])
    model.save(WORK / "same-output.case")
    tokenizer, detokenizer = MosesTokenizer(language), MosesDetokenizer(language)
    truecaser = MosesTruecaser(WORK / "same-output.case")
    ours = zip(tokens, Detokenizer(language, moses=True)(tokens), Truecaser(model)(tokens), strict=True)
    theirs = (
        (
            tokenizer.tokenize(line, return_str=True),
            detokenizer.detokenize(token_line.split()),
            truecaser.truecase(token_line, return_str=True, use_known=True),
        )
        for line, token_line in zip(lines, tokens, strict=True)
    )
    return sum(mine != expected for mine, expected in zip(ours, theirs, strict=True))


if __name__ == "__main__":
    main(tokenize, detokenize, casing, other_text, small, api, same_output)
