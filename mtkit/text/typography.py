"""The no-break spaces of a model's training targets, such as the French ones before a colon and inside guillemets.

Moses tokens and the vocabularies of pretrained models have only one kind of space, so those models cannot learn them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mtkit.streams import stored

FILE = "typography.json"  # in a model's preprocessing folder
MIN_OCCURRENCES = 5  # of a context, to set its space

# The group that matches is the context: the sign after the space, the sign before it, or the digit before a group.
_OPENING_SIGNS = "«‹§№"
_SIGN_END, _DIGIT_GROUP = r"(?!\w|[-/({])", r"(?=\d{3}\b)"
_SPACE = re.compile(
    rf"[ \xa0\u202f](?:(?=([:;!?»›%‰€$£]){_SIGN_END})|(?<=([{_OPENING_SIGNS}]).)|(?<=(\d).){_DIGIT_GROUP})"
)


def _context(space: re.Match[str]) -> str:
    return space[1] or space[2] or "digits"


def _pattern(context: str) -> str:
    """A regular expression for an ordinary space in one context."""
    if context == "digits":
        return rf"(?<=\d) {_DIGIT_GROUP}"
    return f"(?<={context}) " if context in _OPENING_SIGNS else f" (?={re.escape(context)}{_SIGN_END})"


@dataclass
class Typography:
    """For each target language and context, the no-break space that most of the training targets have there."""

    spaces: dict[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> "Typography":
        return stored.load(cls, folder / FILE) if (folder / FILE).exists() else cls()

    def save(self, folder: Path) -> None:
        if any(self.spaces.values()):
            stored.save(self, folder / FILE)
        else:
            (folder / FILE).unlink(missing_ok=True)

    def learn(self, language: str, texts: Iterable[str]) -> None:
        """A context that is rare in these texts keeps the space that it had, as from a parent model."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for text in texts:
            for space in _SPACE.finditer(text):
                counts[_context(space)][space[0]] += 1
        spaces = self.spaces.get(language, {})
        for context, found in counts.items():
            if found.total() >= MIN_OCCURRENCES:
                spaces[context] = found.most_common(1)[0][0]
        self.spaces[language] = {context: space for context, space in sorted(spaces.items()) if space != " "}

    def apply(self, language: str, text: str) -> str:
        """Only ordinary spaces are replaced, and none is added."""
        if not (spaces := self.spaces.get(language)):
            return text
        return _SPACE.sub(lambda space: spaces.get(_context(space), " ") if space[0] == " " else space[0], text)

    def patterns(self, language: str) -> dict[str, str]:
        """The same rules for another program: regular expressions, each with the space that replaces its matches."""
        return {_pattern(context): space for context, space in self.spaces.get(language, {}).items()}
