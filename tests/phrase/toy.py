"""Model-written English and French captions from a small grammar, in which colours change places with their nouns."""

import random

PEOPLE = ["man homme", "boy garçon", "musician musicien", "tourist touriste", "artist artiste", "worker ouvrier"]
ACTS = ["watches regarde", "paints peint", "repairs répare", "touches touche", "sells vend", "pushes pousse"]
THINGS = ["train train", "balloon ballon", "truck camion", "boat bateau", "piano piano", "hat chapeau", "book livre"]
COLOURS = ["red rouge", "blue bleu", "orange orange", "green vert", "black noir"]
PLACES = ["park parc", "garden jardin", "restaurant restaurant", "market marché", "village village"]


def pairs(count, seed=0):
    """Distinct pairs. Each word has its own frequency and its own company, as in real text."""
    draw, made = random.Random(seed), {}
    while len(made) < count:
        chosen, last = [], 0
        for words in (PEOPLE, ACTS, THINGS, COLOURS, PLACES):
            weights = [(5 if number == last % len(words) else 1) / (number + 2) for number in range(len(words))]
            (last,) = draw.choices(range(len(words)), weights)
            chosen.append(words[last].split())
        (who, qui), (does, fait), (thing, chose), (colour, couleur), (place, lieu) = chosen
        coloured, placed = draw.random() < 0.6, draw.random() < 0.6
        english = f"The {who} {does} a {f'{colour} ' * coloured}{thing}{f' in the {place}' * placed}."
        made[english] = f"Le {qui} {fait} un {chose}{f' {couleur}' * coloured}{f' dans le {lieu}' * placed}."
    rows = list(made.items())
    draw.shuffle(rows)
    return rows
