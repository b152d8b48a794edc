"""Translating real text: paragraphs, capitals, placeholders, tags, noise, and the cost on ordinary text.

MTKIT_MODEL=MODEL python benchmarks/real_text.py [paragraphs] [capitals] [spans] [markup] [ordinary]

MODEL translates English to French; the default is hf:google-t5/t5-small. Other settings:

MTKIT_LINES     lines of each set (by default 120 for a pretrained model, and otherwise 1,000)
MTKIT_BEAM      the beam size (by default 1 for a pretrained model, and otherwise 4)
MTKIT_PAIRS     a file of English TAB French to use in place of Multi30k, for a model of another domain
MTKIT_SPLIT     "dev" measures on the data that the stages were tuned on, and not on the test data
"""

import os
import random
import re
import shlex
from functools import cache
from pathlib import Path

import sacrebleu
from harness import MTKIT, WORK, main, measure, show, unpacked

from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.translator import Translator

MODEL = os.environ.get("MTKIT_MODEL", "hf:google-t5/t5-small")
MODEL = MODEL if MODEL.startswith("hf:") else str(Path(MODEL).resolve())
LINES = int(os.environ.get("MTKIT_LINES", 120 if MODEL.startswith("hf:") else 1000))
BEAM = int(os.environ.get("MTKIT_BEAM", 1 if MODEL.startswith("hf:") else 4))
DEV = os.environ.get("MTKIT_SPLIT") == "dev"

TAG = re.compile(r"<[^<>]+>")
SPANS = {
    "placeholder": ["{count}", "%s", "%(name)s", "%1$d", "{0}", "${USER}", "{{title}}"],
    "URL": ["https://example.org/a.html?b=1", "www.example.com/shop", "anna@example.org", "/usr/share/doc"],
    "emoji": ["😀", "👍🏽", "🇫🇷", "❤️"],
    "foreign word": ["Москва", "東京", "Ελλάδα", "Łódź", "القاهرة"],
}


@cache
def translator():
    return Translator(MODEL, "en", "fr", RuntimeOptions(threads=1))


def search(lines, **options):
    return [best for best, *_ in translator().search(list(lines), SearchOptions(beam=BEAM, **options))]


def translate(lines, **options):
    return [best.text for best in search(lines, **options)]


def bleu(outputs, references, lowercase=False):
    return sacrebleu.corpus_bleu(outputs, [references], lowercase=lowercase, force=True).score


def lines_of(pattern):
    return unpacked(pattern.replace("/", "-").removesuffix(".xz"), pattern).read_text().split("\n")[:-1]


def sample(rows, count):
    return random.Random(1).sample(rows, min(count, len(rows)))


def half(rows):
    """The first half of a set is for tuning, and the second for the figures."""
    return rows[: len(rows) // 2] if DEV else rows[len(rows) // 2 :]


@cache
def plain():
    """Ordinary sources, their references, and their translations."""
    if "MTKIT_PAIRS" in os.environ:
        pairs = [line.split("\t")[:2] for line in Path(os.environ["MTKIT_PAIRS"]).read_text().split("\n")[:-1]]
    else:
        name = "val" if DEV else "test_2016"
        pairs = list(zip(lines_of(f"multi30k/{name}.en.xz"), lines_of(f"multi30k/{name}.fr.xz"), strict=True))
    sources, references = map(list, zip(*sample(pairs, LINES), strict=True))
    return sources, references, translate(sources)


def show_kept(what, score, original, at_least):
    show(what, 100 * score / max(original, 1e-9), at_least=at_least, note=f"[{score:.1f} against {original:.1f}]")


def paragraphs():
    """Only lines that end as a sentence does are joined, as nothing else shows where they end."""
    rows = [row for row in zip(*plain(), strict=True) if row[0].endswith((".", "!", "?"))]
    joined = [[" ".join(column) for column in zip(*rows[n : n + 3], strict=True)] for n in range(0, len(rows), 3)]
    sources, references, one_by_one = map(list, zip(*joined, strict=True))
    score, original = bleu(translate(sources), references), bleu(one_by_one, references)
    show_kept("BLEU kept with three sentences a line, %", score, original, 98)


def capitals():
    """The letters of placeholders keep their case."""
    sources, references, outputs = plain()
    for name, recase, target in (("capitals", str.upper, 90), ("Title Case", lambda w: w[:1].upper() + w[1:], None)):
        recased = [" ".join(w if re.search("[%{$<]", w) else recase(w) for w in line.split(" ")) for line in sources]
        score, original = bleu(translate(recased), references, True), bleu(outputs, references, True)
        show_kept(f"BLEU kept in {name}, case ignored, %", score, original, target)


def spans():
    """One or two spans go between the words of each sentence, and are taken out of its translation to score it."""
    sources, references, outputs = plain()
    generator, inputs, inserted = random.Random(1), [], []
    for source in sources:
        words, kinds = source.split(" "), generator.sample(list(SPANS), generator.randint(1, 2))
        inserted.append([span for kind in kinds if (span := generator.choice(SPANS[kind])) not in source])
        for span in inserted[-1]:
            words.insert(generator.randint(0, len(words)), span)
        inputs.append(" ".join(words))
    found = search(inputs)
    kept = [best.text.count(span) == 1 for best, own in zip(found, inserted, strict=True) for span in own]
    show("spans put into sentences, kept exactly once, %", 100 * sum(kept) / len(kept), at_least=100)
    around = [re.sub("|".join(map(re.escape, own)), "", best.text) for best, own in zip(found, inserted, strict=True)]
    show_kept("BLEU kept by the words around them, %", bleu(around, references), bleu(outputs, references), 85)
    show("lines that needed the last resort, %", 100 * sum("last_resort" in best.notes for best in found) / len(found))


def elements(line):
    """The text within each start tag that occurs once; None if the tags are not well nested."""
    stack, found = [], {}
    for tag in TAG.finditer(line):
        if tag[0].startswith("</"):
            if not stack or re.match(r"<(\w+)", stack[-1][0])[1] != tag[0][2:-1]:
                return None
            start = stack.pop()
            if line.count(start[0]) == 1:
                found[start[0]] = TAG.sub("", line[start.end() : tag.start()]).strip()
        elif not tag[0].endswith("/>"):
            stack.append(tag)
    return None if stack else found


def bare(line):
    return " ".join(TAG.sub("", re.sub(r"<[^<>]+/>", " ", line)).split())


def markup():
    for name in ("markup-eurlex/dev-eurlex", "markup-eurlex/dev-glossary", "markup-salesforce/dev"):
        pairs = half(list(zip(lines_of(f"{name}.en.xz"), lines_of(f"{name}.fr.xz"), strict=True)))
        tagged = [pair for pair in pairs if TAG.search(pair[0])]
        sources, references = map(list, zip(*sample(tagged, min(LINES // 2, 200)), strict=True))
        outputs, exact, placed = translate(sources), [], []
        for source, reference, output in zip(sources, references, outputs, strict=True):
            ours = elements(output)
            exact.append(sorted(TAG.findall(source)) == sorted(TAG.findall(output)) and ours is not None)
            for tag, words in (elements(reference) or {}).items():
                if tag in (ours or {}) and words and re.search(rf"(?<!\w){re.escape(words)}(?!\w)", bare(output)):
                    placed.append(ours[tag] == words)
        references = list(map(bare, references))
        score, original = bleu(list(map(bare, outputs)), references), bleu(translate(map(bare, sources)), references)
        show(f"{name}: lines with exactly their tags, %", 100 * sum(exact) / len(exact), at_least=100)
        show("  BLEU lost on the bare text", original - score, at_most=0.5, note=f"[{score:.1f}; {original:.1f} bare]")
        share = 100 * sum(placed) / max(len(placed), 1)
        show("  tags around exactly the reference's words, %", share, at_least=85, note=f"[of {len(placed)}]")


def ordinary():
    """The whole command, with and without the stages."""
    sources, references, outputs = plain()
    score, original = bleu(outputs, references), bleu(translate(sources, split=False, protect=False), references)
    show("ordinary text: BLEU lost", original - score, at_most=0.3, note=f"[{score:.2f} against {original:.2f}]")
    (WORK / "ordinary.en").write_text("".join(f"{source}\n" for source in sources))
    command = f"{MTKIT} translate {shlex.quote(MODEL)} ordinary.en --from en --to fr --beam {BEAM} -j 1 -q"
    rounds = [[measure(f"{command} {more}").cpu for more in ("", "--no-split --no-protect")] for _ in range(3)]
    ours, without = map(min, zip(*rounds, strict=True))
    show("ordinary text: speed lost, %", 100 - 100 * without / ours, at_most=5, note=f"[{ours:.2f} s; {without:.2f} s]")


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    main(paragraphs, capitals, spans, markup, ordinary)
