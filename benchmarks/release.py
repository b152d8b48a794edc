"""Each command beside an earlier release, by CPU time: MTKIT_RELEASE=CHECKOUT python benchmarks/release.py [NAME ...]

The earlier release runs with this environment's libraries. It also makes the models, so that both can open them.
"""

import os
import shlex
import sys

from harness import MTKIT, WORK, europarl, made, measure, show, unpacked

COMMANDS = {
    "filter-line": "cat pairs.tsv | {m} clean -q -j 1 | {m} langid fr en -q -j 1 | {m} ratio-filter -q -j 1"
    " | {m} dedup -q -j 1",
    "clean": "{m} clean -q -j 1 pairs.tsv",
    "clean-small": "{m} clean -q few.tsv",
    "langid": "{m} langid fr en -q -j 1 pairs.tsv",
    "ratio-filter": "{m} ratio-filter -q -j 1 pairs.tsv",
    "dedup": "{m} dedup -q -j 1 europarl.tsv",
    "shuffle": "{m} shuffle -q pairs.tsv",
    "split": "rm -rf parts; {m} split -q -j 1 pairs.tsv --dev-size 1000 --test-size 1000 -o parts",
    "select": "{m} select few.tsv pairs.tsv --top 1000 -q -j 1",
    "segment": "{m} segment fr -q -j 1 text.fr",
    "tokenize": "{m} tokenize fr -q -j 1 text.fr",
    "detokenize": "{m} detokenize fr -q -j 1 tokens.fr",
    "detruecase": "{m} detruecase -q -j 1 tokens.fr",
    "encode": "{m} encode release.model -q -j 1 text.fr",
    "decode": "{m} decode release.model -q -j 1 pieces.fr",
    "translate": "{m} translate release-native -q -j 1 captions.en",
    "translate-one-line": "echo 'A dog runs.' | {m} translate release-native -q -j 1",
    "translate-phrase": "{m} translate release-phrase -q -j 1 multi30k.test_2016.en",
    "backtranslate": "{m} backtranslate release-native -q -j 1 captions.en",
}
REPEATS = 4


def prepare(release):
    made("pairs.tsv", f"head -n 230000 {europarl('tsv').name}")
    made("few.tsv", "head -n 1000 pairs.tsv")
    made("text.fr", f"head -n 100000 {europarl('fr').name}")
    made("tokens.fr", f"{release} tokenize fr -q text.fr")
    if not (WORK / "release.model").exists():
        measure(f"{release} spm-train text.fr -o release.model -q")
    made("pieces.fr", f"{release} encode release.model -q text.fr")
    for name in ("train.en", "train.fr", "test_2016.en"):
        unpacked(f"multi30k.{name}", f"multi30k/{name}.xz")
    made("captions.en", "head -n 3000 multi30k.train.en")
    for model, options in (("release-native", "--steps 1500"), ("release-phrase", "--backend phrase")):
        if not (WORK / model).exists():
            measure(f"{release} train en fr multi30k.train.en multi30k.train.fr {options} -o {model} -q")


def main(names):
    release = f"PYTHONPATH={shlex.quote(os.environ['MTKIT_RELEASE'])} {MTKIT}"
    prepare(release)
    for name in names or COMMANDS:
        runs = [[measure(COMMANDS[name].format(m=m)).cpu for m in (release, MTKIT)] for _ in range(REPEATS)]
        before, now = map(min, zip(*runs, strict=True))
        show(f"{name}, % slower", 100 * (now / before - 1), at_most=5, note=f"[{now:.2f} s against {before:.2f} s]")


if __name__ == "__main__":
    main(sys.argv[1:])
