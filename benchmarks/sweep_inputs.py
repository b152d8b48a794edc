"""The sweep's inputs: pairs with English second, at any size.

Only Europarl is large. The others are enlarged by copying, and each copy respells every word that occurs once. New
words therefore keep appearing as often as at the end of the real text. In a real corpus they would become rarer, so
this is a hard case for a word cache. A line with no such word is repeated unchanged.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import count

from harness import MTKIT, WORK, europarl, made, unpacked
from pairs import lines, parallel, text

SMALL = "1,000 lines"
LANGUAGES = {
    SMALL: "fr",
    "Europarl": "fr",
    "German": "de",
    "Chinese": "zh",
    "Finnish": "fi",
    "crawl": "es",
    "short": "fr",
}


def _crawled(language=None):
    files = (unpacked(f"{name}.tsv", f"paracrawl-human/{name}.tsv.xz") for name in ("v3", "v6"))
    rows = (line.split("\t") for file in files for line in lines(file)[1:])
    return [(row[2], row[1]) for row in rows if language in (None, row[0])]


def _real_pairs(corpus):
    languages = LANGUAGES[corpus], "en"
    if corpus == "crawl":
        return _crawled()
    if corpus == "short":
        return parallel("tatoeba-fr-en/test", languages) + parallel("opensubtitles-fr-en/sample", languages)
    pairs = parallel("ntrex/test", languages)
    if corpus == "German":
        stems = ["multi30k/train", *(f"wmt-news/newstest{year}.de-en" for year in (2012, 2013, 2014))]
        return pairs + [pair for stem in stems for pair in parallel(stem, languages)]
    if corpus == "Chinese":
        return pairs + list(zip(text("wmt22-systems/en-zh.ref.A.zh"), text("wmt22-systems/en-zh.src.en"), strict=True))
    return pairs + _crawled("fi")


@cache
def _parts(corpus, sides):
    """The text, cut in the middle of each word that occurs once, and its first side's commonest letters."""
    pairs = _real_pairs(corpus)
    random.Random(1).shuffle(pairs)
    words = re.split(r"(\s)", "".join("\t".join(pair[:sides]) + "\n" for pair in pairs))
    counts = Counter(words)
    marked = "".join(f"{w[: len(w) // 2]}\0{w[len(w) // 2 :]}" if counts[w] == 1 and w.strip() else w for w in words)
    letters = Counter(filter(str.isalpha, "".join(source for source, _ in pairs[:1000]).lower()))
    return marked.split("\0"), [letter for letter, _ in letters.most_common(16)]


def _grown(corpus, sides, size):
    (parts, letters), data = _parts(corpus, sides), bytearray()
    for copy in count():
        data += ("".join(letters[int(digit, 16)] for digit in f"{copy:x}") if copy else "").join(parts).encode()
        if len(data) >= size:
            return data


@dataclass
class Inputs:
    """Each attribute names a file in WORK, made when first asked for; `"{pairs}".format_map(inputs)` finds them."""

    corpus: str
    megabytes: float

    def __getitem__(self, name):
        return getattr(self, name)

    @property
    def language(self):
        return LANGUAGES[self.corpus]

    @property
    def stem(self):
        return "sweep.small" if self.corpus == SMALL else f"sweep.{self.corpus}"

    def _text(self, sides):
        whole = europarl("tsv" if sides == 2 else "fr")
        if self.corpus == SMALL:
            return made(f"{self.stem}.{sides}", f"head -n 1000 {whole.name}").name
        path, size = WORK / f"{self.stem}.{self.megabytes}.{sides}", int(self.megabytes * 1e6)
        if not path.exists():
            with whole.open("rb") as file:
                data = file.read(size) if self.corpus == "Europarl" else _grown(self.corpus, sides, size)
            path.write_bytes(data[: data.rindex(b"\n", 0, size) + 1])
        return path.name

    @property
    def pairs(self):
        return self._text(2)

    @property
    def text(self):
        """The side that is not English."""
        return self._text(1)

    @property
    def sides(self):
        return " ".join(made(f"{self.pairs}.{side}", f"cut -f {side} {self.pairs}").name for side in (1, 2))

    @property
    def english(self):
        return self.sides.split()[1]

    @property
    def captions(self):
        """1,000 short English lines, which any model translates quickly."""
        return unpacked("multi30k.test_2016.en", "multi30k/test_2016.en.xz").name

    @property
    def tokens(self):
        return made(f"{self.text}.tok", f"{MTKIT} tokenize {self.language} -q {self.text}").name

    @property
    def paragraphs(self):
        return made(f"{self.text}.par", f"paste -d ' ' - - - - - < {self.text}").name

    @property
    def tmx(self):
        return made(
            f"{self.pairs}.tmx", f"{MTKIT} convert -q {self.pairs} --langs {self.language},en --format tmx"
        ).name

    @property
    def hypothesis(self):
        """The text without every tenth character."""
        path = WORK / f"{self.text}.hyp"
        if not path.exists():
            path.write_text(re.sub(r"(.{9}).", r"\1", (WORK / self.text).read_bytes().decode()))
        return path.name

    @property
    def domain(self):
        return made("sweep.domain", f"paste {' '.join(_health())} | sed 401,820d").name  # those are misaligned

    @property
    def pair_model(self):
        return self._model("pairs", 1, "pair-train {language} en {pairs}")

    @property
    def casing(self):
        return self._model("case", 2, "truecase-train {tokens}")

    @property
    def codes(self):
        return self._model("codes", 2, "bpe-train {text} --merges 8000")

    @property
    def bpe(self):
        return self._model("bpe", 1, "spm-train {text} --vocab-size 8000")

    @property
    def unigram(self):
        return self._model("unigram", 1, "spm-train {text} --vocab-size 8000 --type unigram")

    @property
    def pieces(self):
        return made(f"{self.text}.pieces", f"{MTKIT} encode -q {self.bpe} {self.text}").name

    def _model(self, kind, megabytes, command):
        """Trained on the start of the text. Europarl's model is also used for its first 1,000 lines."""
        own = Inputs("Europarl" if self.corpus == SMALL else self.corpus, megabytes)
        name = f"{own.stem}.{kind}"
        return made(name, f"{MTKIT} {command.format_map(own)} -q -o {name}.new && cat {name}.new").name


def _health():
    return (unpacked(f"tico19.{code}", f"tico19-fr-en/*.{code}.xz").name for code in ("fr", "en"))
