"""Glossaries and translation memories: term use, the gain by match band, and the speed of look-up.

The rules were chosen on the even lines of each test set, so the figures are those of the odd lines. MTKIT_MODELS lists
the English-French models, with commas. A model of your own must not have seen the lines of software-test.tsv.
"""

import json
import os
import random
import shutil
import sys
import time

import sacrebleu
from harness import MTKIT, PYTHON, WORK, europarl, main, measure, show, unpacked
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

import mtkit
from mtkit.filters.terminology import open_glossary, open_memory
from mtkit.terminology.adapting import normalized, template_and_words
from mtkit.terminology.glossary import Term

MODELS = os.environ.get("MTKIT_MODELS", "hf:google-t5/t5-small").split(",")
LINES = int(os.environ.get("MTKIT_LINES", 500))  # of each test set, at most


def rows(path, header=False):
    return [line.split("\t") for line in path.read_text().split("\n")[1 if header else 0 : -1]]


def held_out(lines):
    odd = lines[1::2]
    return odd[:: -(-len(odd) // LINES)]


def bleu(outputs, references):
    return sacrebleu.corpus_bleu(outputs, [references]).score


def terms():
    """Each line has a glossary of its own terms, as the editors gave one term several translations."""
    lines = [row for row in rows(unpacked("sap.tsv", "terms-en-fr/sap.tsv.xz"), True) if json.loads(row[3] or "[]")]
    sources, _, references, listed = zip(*held_out(lines), strict=True)
    for name in MODELS:
        model = mtkit.load(name, "en", "fr", threads=1)
        plain, guided, before, after, literal = model.translate(sources), [], [], [], []
        for source, output, triples in zip(sources, plain, map(json.loads, listed), strict=True):
            own = model.with_terminology({term: target for term, _, target in triples})
            guided.append(own.translate(source))
            wanted = [Term(0, 0, term, (target,)) for term, _, target in triples]  # even if it is not found
            before += [own.glossary.is_used(term, output) for term in wanted]
            after += [own.glossary.is_used(term, guided[-1]) for term in wanted]
            literal += [target.lower() in guided[-1].lower() for _, _, target in triples]
        print(f"{name}: {len(sources)} lines, {len(literal)} terms listed")
        note = f"[{100 * sum(before) / len(before):.1f} without]"
        show("  terms used, in any form, %", 100 * sum(after) / len(after), at_least=97, note=note)
        show("  listed terms that the output has letter for letter, %", 100 * sum(literal) / len(literal))
        base = bleu(plain, references)
        show("  BLEU gained", bleu(guided, references) - base, at_least=0, note=f"[from {base:.1f}]")


def software():
    """The memory, and lines that it lacks."""
    if not (WORK / "software-test.tsv").exists():
        pairs = unpacked("software.tsv", "software-fr/memory.tsv.xz")
        split = f"{MTKIT} split - --dev-size 500 --test-size 1000 -o software -q"
        measure(f"tail -n +2 {pairs.name} | cut -f 1,2 | {split}")
        for part in ("train", "dev", "test"):
            shutil.copy(WORK / f"software/{part}.tsv", WORK / f"software-{part}.tsv")
    return WORK / "software-train.tsv", rows(WORK / "software-test.tsv")


def python_docs():
    memory = unpacked("python-memory.tsv", "python-docs-fr/memory.tsv.xz")
    return memory, rows(unpacked("python-update.tsv", "python-docs-fr/update.tsv.xz"), True)


def matches():
    """Lines are grouped by a full search of the memory on words between spaces, and not by mtkit's own bands."""
    for data in (software, python_docs):
        file, test = data()
        pairs = rows(file, data is python_docs)
        sources, references = zip(*(row[:2] for row in held_out(test)), strict=True)
        known = [row[0].split() for row in pairs]
        scorer = Levenshtein.normalized_similarity
        close = [bool(process.extractOne(text.split(), known, scorer=scorer, score_cutoff=0.75)) for text in sources]
        for name in MODELS:
            model = mtkit.load(name, "en", "fr", threads=1)
            plain, guided = model.translate(sources), model.with_terminology(tm=file).translate(sources)
            print(f"{name} on {data.__name__}")
            for band, label, target in ((True, "75% or more", 5), (False, "below 75%", 0)):
                chosen = [index for index, is_close in enumerate(close) if is_close == band]
                old, new = (bleu(*([side[i] for i in chosen] for side in (own, references))) for own in (plain, guided))
                show(
                    f"  BLEU gained, {label}", new - old, at_least=target, note=f"[{len(chosen)} lines, from {old:.1f}]"
                )


def exact():
    """The memory's own sources. A translation that breaks its source's placeholders or tags is not used."""
    for data in (software, python_docs):
        file = data()[0]
        approved = {}
        for source, target, *_ in rows(file, data is python_docs):
            approved.setdefault(normalized(source), set()).add(target.strip())
        sources = random.Random(1).sample(sorted(approved), 5000)
        outputs = mtkit.load(MODELS[0], "en", "fr", threads=1, tm=file).translate(sources)
        used = sum(output in approved[source] for source, output in zip(sources, outputs, strict=True))
        show(f"exact matches used as they are, {data.__name__}, %", 100 * used / len(sources), at_least=100)


def edited(words, vocabulary, share, draw):
    return " ".join(draw.choice(vocabulary) if draw.random() < share else word for word in words)


def speed():
    """The memory is Europarl, filled up to a million pairs with copies in which a third of the words are replaced."""
    draw, pairs = random.Random(1), rows(europarl("tsv"))
    running = [word for _, english in pairs[:20_000] for word in english.split()]
    memory, glossary = WORK / "million.tsv", WORK / "terms.tsv"
    if not memory.exists():
        with memory.open("w") as output:
            output.write("en\tfr\n")
            for number in range(10**6):
                french, english = pairs[number % len(pairs)]
                output.write(
                    f"{edited(english.split(), running, 0.33 if number >= len(pairs) else 0, draw)}\t{french}\n"
                )
    phrases = {}
    while len(phrases) < 100_000:
        start = draw.randrange(len(running))
        phrases[" ".join(running[start : start + draw.randint(1, 3)])] = "terme"
    glossary.write_text("en\tfr\n" + "".join(f"{source}\t{target}\n" for source, target in phrases.items()))
    originals = [english for _, english in draw.sample(pairs, 2000)]
    queries = [edited(english.split(), running, 0.15, draw) for english in originals]

    os.environ["MTKIT_CACHE"] = str(WORK / "terminology-cache")
    shutil.rmtree(WORK / "terminology-cache", ignore_errors=True)
    for opener, file in ((open_memory, memory), (open_glossary, glossary)):
        name = opener.__name__
        command = f"{PYTHON} -c \"from mtkit.filters.terminology import *; {name}('{file.name}', ('en', 'fr'))\""
        first, again = measure(command), measure(command)
        show(f"{name}: first time, MB", first.megabytes, at_most=2000, note=f"[{first.cpu:.1f} s]")
        show(f"{name}: later, processor seconds", again.cpu, at_most=5, note=f"[{again.megabytes:.0f} MB]")
        find = opener(file, ("en", "fr")).find
        started = time.process_time()
        found = list(map(find, queries))
        show(f"{name}: look-ups a second", len(queries) / (time.process_time() - started), at_least=1000)
        if opener is open_memory:
            known = [
                Levenshtein.normalized_similarity(*(template_and_words(text)[1] for text in pair)) >= 0.75
                for pair in zip(originals, queries, strict=True)
            ]
            recalled = sum(is_known and bool(match) for is_known, match in zip(known, found, strict=True))
            show(f"{name}: known matches of 75% or more that are found, %", 100 * recalled / sum(known))


def hints():
    """What training with hints costs. It trains two models of 4,000 steps, so it runs only when it is named."""
    file, test = software()
    sources, references = zip(*test, strict=True)
    scores = []
    for name, setting in (("hints", "hints=true"), ("no-hints", "hints=false")):
        measure(f"{MTKIT} train en fr {file.name} --dev software-dev.tsv --steps 4000 --set {setting} -q -o {name}")
        scores.append(bleu(mtkit.load(WORK / name).translate(sources), references))
    show("BLEU lost without a glossary or a memory", scores[1] - scores[0], at_most=0.5, note=f"[from {scores[1]:.1f}]")


if __name__ == "__main__":
    main(terms, matches, exact, speed, *([hints] if "hints" in sys.argv else []))
