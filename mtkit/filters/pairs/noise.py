"""Synthetic training examples: harmless variations of good pairs, and negative examples made by adding noise."""

import re
from collections.abc import Callable, Sequence
from random import Random

from mtkit.text.scripts import script_of

Pair = tuple[str, str]
NoiseFunction = Callable[[Pair, Pair], Pair]
_DIGITS = re.compile(r"\d+")
_FINAL_PUNCTUATION = " .!?。！？।"
_MARKUP = ("%s", "%d", "{0}", "{name}", "https://example.org", "<br/>", "<b>", "</a>", "<i>1</i>")


class NoiseGenerator:
    """Each kind of noise takes a pair and another pair, and corrupts the target of the first."""

    def __init__(self, seed: int, tolerant: bool = True) -> None:
        """If `tolerant`, some good pairs differ in a few words or in a number, as free translations do."""
        self._tolerant = tolerant
        self._random = Random(seed)
        self.weights_by_kind: dict[NoiseFunction, float] = {
            self.misaligned: 0.2,
            self.truncated: 0.2,
            self.extended: 0.12,
            self.partly_misaligned: 0.08,
            self.replaced: 0.12,
            self.shuffled: 0.09,
            self.renumbered: 0.05,
            self.copied: 0.09,
            self.wrong_language: 0.05,
            self.broken_markup: 0.03,
            self.mojibake: 0.02,
        }

    def add_noise(self, pair: Pair, other: Pair, noise_function: NoiseFunction | None = None) -> Pair:
        """Add noise to one side of the pair: the given kind, or a random one."""
        noise_function = (
            noise_function or self._random.choices(list(self.weights_by_kind), list(self.weights_by_kind.values()))[0]
        )
        if self._random.random() < 0.5:
            return noise_function(pair, other)
        return noise_function(pair[::-1], other[::-1])[::-1]

    def varied(self, pair: Pair, other: Pair) -> Pair:
        """Apply changes that good translations also have: word choice and order, units, names, case and full stops."""
        if self._tolerant and self._random.random() < 0.02:  # a converted unit or currency
            pair = f"{pair[0]} {self._number()}", f"{pair[1]} {self._number()}"
        if self._tolerant and self._random.random() < 0.1:
            pair = self._reworded(pair[0], other[0]), self._reworded(pair[1], other[1])
        if self._random.random() < 0.11:
            if self._random.random() < 0.5:
                pair = self._free_translation(pair[0]), pair[1]
            else:
                pair = pair[0], self._free_translation(pair[1])
        uniform = self._random.random
        source, target = pair
        if uniform() < 0.15:
            shared = " ".join(self._name(other) for _ in range(self._random.randint(1, 4)))
            source, target = (
                (f"{shared} {side}" for side in pair) if uniform() < 0.5 else (f"{side} {shared}" for side in pair)
            )
        if uniform() < 0.03:
            markup = self._random.choice(_MARKUP)
            source, target = f"{source} {markup}", f"{target} {markup}"
        if uniform() < 0.2:
            source, target = (side.rstrip(_FINAL_PUNCTUATION) if uniform() < 0.8 else side for side in (source, target))
        if uniform() < 0.06:
            case = self._random.choice((str.lower, str.upper, str.title))
            source, target = (case(side) if uniform() < 0.7 else side for side in (source, target))
        return source, target

    def misaligned(self, pair: Pair, other: Pair) -> Pair:
        return pair[0], other[1]

    def truncated(self, pair: Pair, other: Pair) -> Pair:
        units = _units(pair[1])
        start, end = self._random_span(units, 0.25, 0.7)
        kept = "".join(units[:start] + units[end:]).strip()
        if self._random.random() < 0.5:  # otherwise the classifier would learn only the missing full stop
            kept = kept.rstrip(_FINAL_PUNCTUATION) + pair[1][len(pair[1].rstrip(_FINAL_PUNCTUATION)) :]
        return pair[0], kept

    def extended(self, pair: Pair, other: Pair) -> Pair:
        units = _units(pair[1])
        more = _units(other[1])[: max(3, round(len(units) * self._random.uniform(0.3, 1.5)))]
        start, _ = self._random_span(units, 0, 0)
        return pair[0], "".join(units[:start] + more + units[start:]).strip()

    def partly_misaligned(self, pair: Pair, other: Pair) -> Pair:
        units, others = _units(pair[1]), _units(other[1])
        start, end = self._random_span(units, 0.3, 0.7)
        units[start:end] = others[: end - start] if end < len(units) else others[start - end :]
        return pair[0], "".join(units).strip()

    def replaced(self, pair: Pair, other: Pair) -> Pair:
        """Replace long words by others, as in two sentences made from one template."""
        units = _units(pair[1])
        indices = sorted(range(len(units)), key=lambda index: -len(units[index]) * self._random.uniform(0.5, 1))
        others = sorted(_units(other[1]), key=len, reverse=True)
        for index, unit in zip(
            indices[: max(1, round(len(units) * self._random.uniform(0.2, 0.5)))], others, strict=False
        ):
            units[index] = unit
        return pair[0], "".join(units).strip()

    def shuffled(self, pair: Pair, other: Pair) -> Pair:
        units = _units(pair[1])
        return pair[0], "".join(self._random.sample(units, len(units)) if len(units) > 3 else other[1]).strip()

    def renumbered(self, pair: Pair, other: Pair) -> Pair:
        """Change the numbers of the target. A pair without numbers first gets one."""
        source, target = pair
        if not set(_DIGITS.findall(source)) & set(_DIGITS.findall(target)):
            source, target = (f"{side} {self._number()}" for side in pair)
        return source, _DIGITS.sub(lambda _: self._number(), target)

    def copied(self, pair: Pair, other: Pair) -> Pair:
        """Copy the source to the target, fully or partly, or swap the sides."""
        kind = self._random.random()
        if kind < 0.5:
            return pair[0], pair[0]
        if kind < 0.65:
            return pair[::-1]
        fraction = self._random.uniform(0.5, 0.9)
        source, target = map(_units, pair)
        units = source[: round(fraction * len(source))] + target[round(fraction * len(target)) :]
        return pair[0], "".join(units).strip()

    def wrong_language(self, pair: Pair, other: Pair) -> Pair:
        """Imitate a third language: the same names and numbers among unknown words."""
        shared = set(_units(pair[0]))
        letters = sorted(set(filter(str.isalpha, pair[1].lower())))
        cipher = str.maketrans(dict(zip(letters, self._random.sample(letters, len(letters)), strict=True)))
        return pair[0], "".join(unit if unit in shared else unit.translate(cipher) for unit in _units(pair[1])).strip()

    def broken_markup(self, pair: Pair, other: Pair) -> Pair:
        """Give the source a placeholder or a tag, and the target another one or none."""
        own, wrong = self._random.sample(_MARKUP, 2)
        return f"{pair[0]} {own}", self._random.choice((pair[1], f"{pair[1]} {wrong}"))

    def mojibake(self, pair: Pair, other: Pair) -> Pair:
        """Read the target in the wrong encoding. Plain ASCII first gets quotation marks."""
        target = f"“{pair[1]}”" if pair[1].isascii() else pair[1]
        return pair[0], target.encode().decode("cp1252", "replace")

    def _free_translation(self, text: str) -> str:
        """Imitate a free translation, which may reorder clauses or write a number in digits."""
        if self._random.random() < 0.15:
            return f"{text} {self._number()}"
        units = _units(text)
        cut = self._random.randrange(len(units))
        return "".join(units[cut:] + units[:cut]).strip()

    def _reworded(self, text: str, other: str) -> str:
        """Imitate a free choice of words: a few of them have no counterpart on the other side."""
        rate, others = self._random.uniform(0, 0.3), _units(other)
        units = (self._random.choice(others) if self._random.random() < rate else unit for unit in _units(text))
        return "".join(units).strip()

    def _random_span(self, units: Sequence[str], min_fraction: float, max_fraction: float) -> tuple[int, int]:
        """A random span at the end, at the start or in the middle of a sentence."""
        size = int(len(units) * self._random.uniform(min_fraction, max_fraction) + 0.99)
        max_start = len(units) - size
        start = self._random.choice((max_start, max_start, 0, self._random.randint(0, max_start)))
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
