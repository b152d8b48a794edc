"""Noise on whole words, after Edunov et al. 2018."""

import random

from mtkit.text.scripts import script_of

DROP, BLANK, REACH = 0.1, 0.1, 3
FILLER = "_"


def noised(text: str, draw: random.Random) -> str:
    """Some words dropped, some replaced by a filler, and all moved by at most REACH places. Never empty."""
    words, space = text.split(), " "
    if 2 * sum(not script_of(character).spaced for character in text[:20]) > len(text[:20]):
        words, space = list("".join(words)), ""
    kept = [FILLER if draw.random() < BLANK else word for word in words if draw.random() >= DROP] or words[:1]
    places = [place + draw.uniform(0, REACH + 1) for place in range(len(kept))]
    return space.join(word for _, word in sorted(zip(places, kept, strict=True)))
