"""Noise on whole words, after Edunov et al. 2018."""

import random

from mtkit.text.scripts import script_of

DROP_PROB = 0.1
BLANK_PROB = 0.1
MAX_SHUFFLE_DISTANCE = 3  # words
FILLER = "_"


def add_noise(text: str, generator: random.Random) -> str:
    """Drop some words, replace some by a filler, and shuffle them locally. The result is never empty."""
    words, space = text.split(), " "
    if 2 * sum(not script_of(character).spaced for character in text[:20]) > len(text[:20]):
        words, space = list("".join(words)), ""
    kept = [FILLER if generator.random() < BLANK_PROB else word for word in words if generator.random() >= DROP_PROB]
    kept = kept or words[:1]
    keys = [index + generator.uniform(0, MAX_SHUFFLE_DISTANCE + 1) for index in range(len(kept))]
    return space.join(word for _, word in sorted(zip(keys, kept, strict=True)))
