"""Examples for the classifier: good pairs as the wild has them, and the same pairs spoilt."""

import re
from collections.abc import Callable, Sequence
from random import Random

from mtkit.text.scripts import script_of

Pair = tuple[str, str]
Fault = Callable[[Pair, Pair], Pair]
_DIGITS = re.compile(r"\d+")
_STOPS = " .!?。！？।"


class Faults:
    """Each fault takes a pair and another, and spoils the pair's second side."""

    def __init__(self, seed: int) -> None:
        self._random = Random(seed)
        self.shares: dict[Fault, float] = {
            self.misaligned: 0.2,
            self.truncated: 0.2,
            self.extended: 0.12,
            self.half_right: 0.08,
            self.replaced: 0.12,
            self.shuffled: 0.09,
            self.renumbered: 0.05,
            self.copied: 0.09,
            self.foreign: 0.05,
        }

    def spoilt(self, pair: Pair, other: Pair, fault: Fault | None = None) -> Pair:
        """One side of the pair has a fault: the given one, or any."""
        fault = fault or self._random.choices(list(self.shares), list(self.shares.values()))[0]
        if self._random.random() < 0.5:
            return fault(pair, other)
        return fault(pair[::-1], other[::-1])[::-1]

    def varied(self, pair: Pair, other: Pair) -> Pair:
        """What makes a pair neither better nor worse: another order, shared names, other casing, no stop."""
        if self._random.random() < 0.11:
            pair = (
                (self._loosened(pair[0]), pair[1])
                if self._random.random() < 0.5
                else (pair[0], self._loosened(pair[1]))
            )
        chance, (source, target) = self._random.random, pair
        if chance() < 0.15:
            shared = " ".join(self._name(other) for _ in range(self._random.randint(1, 4)))
            source, target = (
                (f"{shared} {side}" for side in pair) if chance() < 0.5 else (f"{side} {shared}" for side in pair)
            )
        if chance() < 0.2:
            source, target = (side.rstrip(_STOPS) if chance() < 0.8 else side for side in (source, target))
        if chance() < 0.06:
            case = self._random.choice((str.lower, str.upper, str.title))
            source, target = (case(side) if chance() < 0.7 else side for side in (source, target))
        return source, target

    def misaligned(self, pair: Pair, other: Pair) -> Pair:
        return pair[0], other[1]

    def truncated(self, pair: Pair, other: Pair) -> Pair:
        units = _units(pair[1])
        start, end = self._stretch(units, 0.25, 0.7)
        kept = "".join(units[:start] + units[end:]).strip()
        if self._random.random() < 0.5:  # or a missing stop would be all that is learnt
            kept = kept.rstrip(_STOPS) + pair[1][len(pair[1].rstrip(_STOPS)) :]
        return pair[0], kept

    def extended(self, pair: Pair, other: Pair) -> Pair:
        units = _units(pair[1])
        more = _units(other[1])[: max(3, round(len(units) * self._random.uniform(0.3, 1.5)))]
        start, _ = self._stretch(units, 0, 0)
        return pair[0], "".join(units[:start] + more + units[start:]).strip()

    def half_right(self, pair: Pair, other: Pair) -> Pair:
        units, others = _units(pair[1]), _units(other[1])
        start, end = self._stretch(units, 0.3, 0.7)
        units[start:end] = others[: end - start] if end < len(units) else others[start - end :]
        return pair[0], "".join(units).strip()

    def replaced(self, pair: Pair, other: Pair) -> Pair:
        """Long words give way to others, as in two fillings of one template."""
        units = _units(pair[1])
        places = sorted(range(len(units)), key=lambda place: -len(units[place]) * self._random.uniform(0.5, 1))
        others = sorted(_units(other[1]), key=len, reverse=True)
        for place, unit in zip(
            places[: max(1, round(len(units) * self._random.uniform(0.2, 0.5)))], others, strict=False
        ):
            units[place] = unit
        return pair[0], "".join(units).strip()

    def shuffled(self, pair: Pair, other: Pair) -> Pair:
        units = _units(pair[1])
        return pair[0], "".join(self._random.sample(units, len(units)) if len(units) > 3 else other[1]).strip()

    def renumbered(self, pair: Pair, other: Pair) -> Pair:
        """A pair without numbers is given some."""
        source, target = pair
        if not set(_DIGITS.findall(source)) & set(_DIGITS.findall(target)):
            source, target = (f"{side} {self._number()}" for side in pair)
        return source, _DIGITS.sub(lambda _: self._number(), target)

    def copied(self, pair: Pair, other: Pair) -> Pair:
        """The source again, whole or in part; or the sides have changed places."""
        kind = self._random.random()
        if kind < 0.65:
            return (pair[0], pair[0]) if kind < 0.5 else pair[::-1]
        share = self._random.uniform(0.5, 0.9)
        source, target = map(_units, pair)
        parts = [(units[: round(share * len(units))], units[round(share * len(units)) :]) for units in (source, target)]
        return pair[0], "".join(parts[0][0] + parts[1][1]).strip()

    def foreign(self, pair: Pair, other: Pair) -> Pair:
        """A third language: the same names and numbers among unknown words."""
        shared, letters = set(_units(pair[0])), sorted(set(filter(str.isalpha, pair[1].lower())))
        cipher = str.maketrans(dict(zip(letters, self._random.sample(letters, len(letters)), strict=True)))
        return pair[0], "".join(unit if unit in shared else unit.translate(cipher) for unit in _units(pair[1])).strip()

    def _loosened(self, text: str) -> str:
        """Translators move clauses, and put into figures what was in words."""
        if self._random.random() < 0.15:
            return f"{text} {self._number()}"
        units = _units(text)
        cut = self._random.randrange(len(units))
        return "".join(units[cut:] + units[:cut]).strip()

    def _stretch(self, units: Sequence[str], least: float, most: float) -> tuple[int, int]:
        """A share of a sentence: its end, its start, or a stretch within."""
        size = int(len(units) * self._random.uniform(least, most) + 0.99)
        room = len(units) - size
        start = self._random.choice((room, room, 0, self._random.randint(0, room)))
        return start, start + size

    def _number(self) -> str:
        return str(int(10 ** self._random.uniform(0, 4)))

    def _name(self, pair: Pair) -> str:
        if self._random.random() < 0.4:
            return self._number()
        return self._random.choice(_units(self._random.choice(pair))).strip()[::-1].title()


def _units(text: str) -> list[str]:
    """Words, each with its space; in a script without spaces, characters."""
    units: list[str] = []
    for word in text.split():
        units += [f"{word} "] if word.isascii() or script_of(max(word[:4], key=_letter)).spaced else word
    return units or [""]


def _letter(character: str) -> int:
    return ord(character) if character.isalpha() else 0
