"""Sentence alignment beside Gale-Church, on documents with a tenth of their sentences dropped or merged.

python benchmarks/aligning.py [ntrex] [large]

The peer is NLTK's Gale-Church, which must be installed. It is given each document alone, and the true length ratio.
"""

import random
import shutil
from itertools import groupby

from harness import MTKIT, WORK, main, measure, show
from pairs import lines, parallel, text


def disturbed(pairs, rng, glue=" "):
    """Both sides' sentences, and the true groups as tuples of their numbers."""
    sides, truth, pairs = ([], []), set(), list(pairs)[::-1]
    while pairs:
        group, side, draw = [[sentence] for sentence in pairs.pop()], rng.randrange(2), rng.random()
        if draw < 0.05:
            group[side] = []
        elif draw < 0.1 and pairs:
            group = [[*own, sentence] for own, sentence in zip(group, pairs.pop(), strict=True)]
            group[side] = [(" ", glue)[side].join(group[side])]
        if all(group):
            truth.add(tuple(tuple(range(len(old), len(old) + len(new))) for old, new in zip(sides, group, strict=True)))
        for old, new in zip(sides, group, strict=True):
            old += new
    return sides, truth


def aligned(documents, language, options=""):
    """For each document, the groups that the command finds; and its timing."""
    shutil.rmtree(WORK / "documents", ignore_errors=True)
    for side, name in enumerate(("en", language)):
        (WORK / "documents" / name).mkdir(parents=True)
        for number, sides in enumerate(documents):
            (WORK / "documents" / name / str(number)).write_text("".join(line + "\n" for line in sides[side]))
    folders = f"documents/en documents/{language}"
    timing = measure(f"{MTKIT} align en {language} {folders} --places {options} -q -o aligned.tsv")
    found = [set() for _ in documents]
    for row in lines(WORK / "aligned.tsv"):
        places = [place.rpartition("/")[2].split(":") for place in row.split("\t")[3:]]
        found[int(places[0][0])].add(tuple(tuple(int(line) - 1 for line in place[1].split(",")) for place in places))
    return found, timing


def gale_church(sides, ratio):
    from nltk.translate.gale_church import align_blocks

    groups = []
    for i, j in align_blocks([len(line) for line in sides[0]], [len(line) / ratio for line in sides[1]]):
        if not groups or (i not in groups[-1][0] and j not in groups[-1][1]):
            groups.append((set(), set()))
        groups[-1][0].add(i)
        groups[-1][1].add(j)
    return {(tuple(sorted(source)), tuple(sorted(target))) for source, target in groups}


def f1(found, truths):
    """Over exact groups; gaps earn nothing."""
    right = sum(len(own & truth) for own, truth in zip(found, truths, strict=True))
    return 2 * right / sum(map(len, [*found, *truths]))


def news(language, seed=1):
    """NTREX's documents, and their true groups."""
    rng, numbered = (
        random.Random(seed),
        zip(text("ntrex/test.docid"), parallel("ntrex/test", ("en", language)), strict=True),
    )
    documents = ([pair for _, pair in rows] for _, rows in groupby(numbered, lambda row: row[0]))
    return zip(*(disturbed(pairs, rng, "" if language == "zh" else " ") for pairs in documents), strict=True)


def ntrex():
    from mtkit.filters.align.aligner import align_sentences

    for language in ("fr", "ga", "zh"):
        documents, truths = news(language)
        source, target = (sum(len(line) for sides in documents for line in sides[side]) for side in range(2))
        peer = f1([gale_church(sides, target / source) for sides in documents], truths)
        alone = [
            {
                (tuple(group.source), tuple(group.target))
                for group in align_sentences([sides])
                if group.source and group.target
            }
            for sides in documents
        ]
        sides, truth = disturbed(
            parallel("ntrex/test", ("en", language)), random.Random(1), "" if language == "zh" else " "
        )
        for how, ours in (
            ("two folders", f1(aligned(documents, language)[0], truths)),
            ("each document alone", f1(alone, truths)),
            ("as one text", f1(aligned([sides], language)[0], [truth])),
        ):
            show(f"{language}, {how}: F1, %", 100 * ours, at_least=95)
            show(
                "  share of Gale-Church's errors",
                (1 - ours) / (1 - peer),
                at_most=0.5,
                note=f"[its F1 is {100 * peer:.1f}]",
            )


def large():
    for size in (1_000, 100_000):
        sides, truth = disturbed(parallel("europarl-fr-en/train.2008")[: size * 21 // 20], random.Random(1))
        found, timing = aligned([sides], "fr")
        note = f"[F1 {100 * f1(found, [truth]):.1f}, {timing.megabytes:.0f} MB]"
        show(f"{len(sides[0]):,} sentences of Europarl: CPU seconds", timing.cpu, at_most=60, note=note)


if __name__ == "__main__":
    main(ntrex, large)
