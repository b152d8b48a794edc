"""Write the sample corpus: model-written phrases combined at random, with a crawl's usual faults mixed in."""

import itertools
import random
from pathlib import Path

WHO = [
    ("le boulanger", "the baker"),
    ("ma voisine", "my neighbour"),
    ("l'infirmière", "the nurse"),
    ("un étudiant", "a student"),
    ("notre professeur", "our teacher"),
    ("la petite fille", "the little girl"),
    ("son grand-père", "her grandfather"),
    ("le facteur", "the postman"),
]
DOES = [
    ("cherche", "is looking for"),
    ("achète", "buys"),
    ("a oublié", "has forgotten"),
    ("va apporter", "will bring"),
    ("ne trouve pas", "cannot find"),
    ("veut vendre", "wants to sell"),
]
WHAT = [
    ("un vélo rouge", "a red bicycle"),
    ("les clés de la maison", "the house keys"),
    ("un vieux livre", "an old book"),
    ("des pommes vertes", "some green apples"),
    ("le journal", "the newspaper"),
    ("une chaise en bois", "a wooden chair"),
    ("deux billets de train", "two train tickets"),
    ("un gâteau de Noël", "a Christmas cake"),
]
WHERE = [
    ("", ""),
    (" au marché", " at the market"),
    (" près de la gare", " near the station"),
    (" à l'école", " at school"),
    (" dans le village", " in the village"),
]
FAULTS = [
    lambda fr, en: f"{fr}\t",
    lambda fr, en: fr,
    lambda fr, en: f"{en}\t{en}",
    lambda fr, en: f"Der Zug nach Hamburg fährt heute leider nicht.\t{en}",
    lambda fr, en: f"{fr} {fr.replace('.', ', mais seulement quand il fait beau.')}\tYes.",
    lambda fr, en: f'<div class="menu"><a href="/fr/accueil">Accueil</a></div>\t{en}',
    lambda fr, en: f"{fr.encode().decode('latin-1')}\t{en}",
    lambda fr, en: fr.replace("'", "&#39;").replace(" ", "  ", 1) + f"\t{en}",
]


def sentence(parts):
    who, does, what, where = parts
    text = f"{who} {does} {what}{where}."
    return text[0].upper() + text[1:]


def write(name, lines):
    (Path(__file__).parent / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    chance = random.Random(1)
    choices = chance.sample(list(itertools.product(WHO, DOES, WHAT, WHERE)), 900)
    pairs = [tuple(map(sentence, zip(*choice, strict=True))) for choice in choices]
    test, dev, train = pairs[:50], pairs[50:100], pairs[100:]
    crawl = ["\t".join(pair) for pair in train + train[:20]]
    crawl += [fault(*pair) for fault, pair in zip(FAULTS * 8, train[20:], strict=False)]
    write("crawl.tsv", chance.sample(crawl, len(crawl)))
    write("dev.tsv", map("\t".join, dev))
    write("test.fr", (fr for fr, _ in test))
    write("test.en", (en for _, en in test))
