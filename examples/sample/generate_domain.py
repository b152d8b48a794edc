"""Write the sample's domain, a pharmacy: a translation memory and English notices, from model-written phrases."""

import itertools
import random
from pathlib import Path

from generate import WHO, sentence, write

from mtkit.formats.tmx import write as as_tmx

DOES = [
    ("doit prendre", "must take"),
    ("peut prendre", "may take"),
    ("ne doit pas prendre", "must not take"),
    ("a reçu", "has been given"),
]
WHAT = [
    ("un comprimé", "one tablet"),
    ("deux gélules", "two capsules"),
    ("ce sirop", "this syrup"),
    ("une dose de plus", "a further dose"),
    ("dix gouttes", "ten drops"),
]
WHEN = [(" avant le repas", " before the meal"), (" le soir", " in the evening"), (" avec de l'eau", " with water")]

if __name__ == "__main__":
    choices = random.Random(1).sample(list(itertools.product(WHO, DOES, WHAT, WHEN)), 260)
    pairs = [tuple(map(sentence, zip(*choice, strict=True))) for choice in choices]
    memory = "".join(as_tmx(iter([pairs[:160] + pairs[:5]]), ("fr-FR", "en-GB")))
    (Path(__file__).parent / "memory.tmx").write_text(memory, encoding="utf-8")
    write("notices.en", (f"{one[1]} {two[1]}" for one, two in zip(pairs[160::2], pairs[161::2], strict=True)))
