"""Remove the stray space in `l' homme`, but not one after a quotation, a possessive or a name such as M'."""

import re

import numpy as np

from mtkit.filters.measure import Measures

_ELISION = re.compile(
    r"(?<![^\s(\[«“\"—–])(?P<word>[cdjlmnst]|(?:jus|lors|puis|quoi|pres|quel)?qu|aujourd)['’] "
    r"(?=(?P<next>[aeiouyhàâäéèêëîïôöùûüœæ]\w*))",
    re.IGNORECASE,
)
_OPEN_QUOTE = re.compile(r"(?<!\w)['‘`]\S")
_ENGLISH = re.compile(r"\b(?:the|is|and|of|to|with|that|this|are|was|you|not|for|from|it|in|be|has|have)\b", re.I)
_FRENCH = re.compile(
    r"[àâçéèêëîïôùûœ]|\b(?:[cdjlmnst]|qu)['’]\w"
    r"|\b(?:je|tu|ils?|elles?|on|nous|vous|qui|que|ce|les?|la|des?|du|une?|et|est|pas|plus|rien|jamais|pour)\b",
    re.IGNORECASE,
)
_SENTENCE_END = tuple('.!?…:«“"(—–-')


def repair(text: str) -> str:
    if not _ELISION.search(text) or _ENGLISH.search(text):
        return text
    quote = _OPEN_QUOTE.search(text)
    french = bool(_FRENCH.search(text))

    def is_elision(match: re.Match[str]) -> bool:
        word, following = match["word"], match["next"]
        if len(word) > 1:
            return True
        if quote and quote.start() < match.start():  # the apostrophe may close the quotation
            return False
        if following in ("et", "ou") or (word in "dD" and following == "est"):  # la droite d' est parallèle
            return False
        before = text[max(0, match.start() - 3) : match.start()].rstrip()
        if word.isupper() and following[0].islower() and before and not before.endswith(_SENTENCE_END):
            return False  # le point M' appartient
        if word in "cC":
            return following[0] in "eéEÉ"
        return french or word in "dDjJlL"

    return _ELISION.sub(lambda match: match[0][:-1] if is_elision(match) else match[0], text)


def candidates(measures: Measures) -> np.ndarray:
    """Apostrophes before a space, after a single letter or after the end of `qu` or `aujourd`."""
    array = measures.array
    straight = np.flatnonzero(array == ord("'"))
    curly = measures.offsets[measures.points == ord("’")]
    found = np.concatenate((straight[array[straight + 1] == 32], curly[array[curly + 3] == 32]))
    last, before = (array.take(found - back, mode="wrap") | 32 for back in (1, 2))  # in lower case
    return found[(before < ord("a")) | (before > ord("z")) | (last == ord("u")) | (last == ord("d"))]
