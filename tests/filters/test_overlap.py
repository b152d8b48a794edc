"""Every command that keeps test sentences out of training agrees on what the same sentence is."""

import random

import pytest
from support import mtkit, write

from mtkit.evaluation.seen import find_seen
from mtkit.filters.dedup import Dedup
from mtkit.filters.split import Plan, split
from mtkit.recipes.training import Request, data
from mtkit.streams import Source, apply

OTHER = ("The shop is closed today.", "Le magasin est fermé aujourd'hui.")
TWO = ("It is raining. We are staying here.", "Il pleut. Nous restons ici.")
# A held-out pair, and a training pair that gives it away.
LEAKS = {
    "source only": (("A dog runs.", "Un chien court."), ("A dog runs.", "Un chien court !")),
    "target only": (("A dog runs.", "Un chien court."), ("A dog is running.", "Un chien court.")),
    "other side": (("A dog runs.", "Un chien court."), ("Un chien court.", "Ein Hund rennt.")),
    "spacing": (("A dog runs.", "Un chien court."), ("A  dog runs .", "Il court.")),
    "no-break space": (("Name:", "Nom\xa0:"), ("Surname:", "Nom :")),
    "narrow space": (("Why?", "Pourquoi ?"), ("What for?", "Pourquoi\u202f?")),
    "repairs": (("Salt & oil", "Sel et huile"), ("Salt &amp; oil", "Du sel")),
    "one of two sentences": (TWO, ("We are staying here.", "On reste.")),
    "abbreviation": (("Dr. Li is in. Ask her.", "Elle est là."), ("Dr. Li is in.", "Le docteur est là.")),
    "two of three": (("I came. I saw. I left.", "Je suis passé."), ("I saw. I left.", "Vu et parti.")),
    "quoted": (("He left. She stayed.", "«\xa0Il part.\xa0» Elle reste."), ("He is going.", "« Il part. »")),
    "unspaced": (("It rains, so we stay.", "下雨了。我们留下。"), ("We stay.", "我们留下。")),
}


def records(file):
    return [tuple(line.split("\t")) for line in file.read_text().split("\n")[:-1]]


def save(file, pairs):
    return write(file, "".join("\t".join(pair) + "\n" for pair in pairs))


@pytest.mark.parametrize(("held", "leak"), LEAKS.values(), ids=LEAKS)
def test_each_command_finds_the_leak(held, leak, tmp_path):
    corpus = [leak, OTHER]
    assert list(apply(Dedup(against=[Source.of([held])]), corpus)) == [OTHER]
    assert find_seen([[held[0], "New."], [held[1], "Neuf."]], [Source.of(corpus)]).tolist() == [True, False]

    report = split(Source.of([*corpus, held]), tmp_path / "parts", Plan(test_size=1, last=True))
    assert records(tmp_path / "parts/train.tsv") == [OTHER] and +report.dropped == {"overlaps-test": 1}

    unrelated = Source.of([("Good morning.", "Bonjour.")])
    for reason, sets in {
        "in-dev": {"dev": Source.of([held])},
        "in-test": {"dev": unrelated, "excluded": [held]},
    }.items():
        found = data.read(Request(("en", "fr"), Source.of(corpus), tmp_path, **sets), tmp_path, print)
        assert list(found.pairs.records()) == [OTHER] and found.report.dropped == {reason: 1}


def test_numbers_of_items_and_parts_of_sentences_are_no_leak():
    corpus = [("1.", "1."), ("It is", "Il"), ("It is raining hard.", "Il pleut fort."), ("", "Vide")]
    assert list(apply(Dedup(against=[Source.of([TWO, ("1. Open it.", "")])]), corpus)) == corpus


@pytest.mark.parametrize("key", ["pair", "src", "tgt"])
def test_dedup_takes_a_no_break_space_for_a_space(key):
    copies = [(f"10{space}kg", f"Nom{space}:", space) for space in "\xa0 \u202f\u2007"]
    others = [("10kg", "Nom:", ""), ("à “b”", "ï\xa0…", "")]
    assert list(apply(Dedup(key), [others[0], *copies, others[1]])) == [others[0], copies[0], others[1]]


@pytest.mark.parametrize("plan", [Plan(20, 20), Plan(20, 20, last=True), Plan(20, 20, group=3)])
@pytest.mark.parametrize("seed", range(3))
def test_split_leaves_nothing_for_dedup_to_find(plan, seed, tmp_path):
    draw = random.Random(seed)

    def line(word):
        sentences = [f"{word} {draw.randrange(900)} here." for _ in range(draw.choice([1, 1, 2]))]
        return " ".join(sentences).replace(" ", draw.choice([" ", "  ", "\xa0"]))

    corpus = [(line("Word"), line(draw.choice(["Mot", "Word"])), str(number // 5)) for number in range(400)]
    report = split(Source.of(corpus), tmp_path, plan)
    train, dev, test = (records(tmp_path / f"{part}.tsv") for part in ("train", "dev", "test"))
    assert list(apply(Dedup(against=[Source.of(dev), Source.of(test)]), train)) == train
    assert list(apply(Dedup(against=[Source.of(test)]), dev)) == dev
    assert len(train + dev + test) + report.dropped.total() == len(corpus)


@pytest.mark.parametrize("last", [[], ["--last"]])
@pytest.mark.parametrize(("asked", "existing"), [("dev", "test"), ("test", "dev")])
def test_split_leaves_a_part_that_is_not_asked_for_and_keeps_it_apart(asked, existing, last, tmp_path):
    corpus = [(f"source {number}", f"cible {number}") for number in range(100)]
    file, folder = save(tmp_path / "corpus.tsv", corpus), tmp_path / "data"
    mtkit("split", file, f"--{asked}-size", 20, "-o", folder, *last)
    assert {path.stem for path in folder.iterdir()} == {"train", asked}
    save(folder / f"{existing}.tsv", corpus[::4])
    done = mtkit("split", file, f"--{asked}-size", 20, "-o", folder, *last)
    assert records(folder / f"{existing}.tsv") == corpus[::4] and f"overlaps-{existing} 25" in done.err
    assert len(records(folder / f"{asked}.tsv")) == 20
    assert set(records(folder / "train.tsv") + records(folder / f"{asked}.tsv")) == set(corpus) - set(corpus[::4])
