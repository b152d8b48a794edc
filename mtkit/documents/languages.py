"""The languages of a translation, and those that a file states."""

from typing import NamedTuple

import langcodes

from mtkit.formats.document import Document
from mtkit.formats.sides import UNKNOWN, closest_tag

_RIGHT_TO_LEFT_SCRIPTS = {"Arab", "Hebr", "Thaa", "Nkoo", "Syrc", "Adlm"}


def is_right_to_left(language: str | None) -> bool:
    return bool(language and langcodes.get(language).maximize().script in _RIGHT_TO_LEFT_SCRIPTS)


class Direction(NamedTuple):
    """Language tags. Where one is not known, the file's own is neither checked nor changed."""

    source: str | None = None
    target: str | None = None

    def check(self, document: Document, source: str | None, target: str | None) -> None:
        """Refuse to fill a file that is meant for other languages."""
        for side, stated, own in (("source", source, self.source), ("target", target, self.target)):
            if own and stated and stated != UNKNOWN and not closest_tag(own, [stated]):
                raise document.error(
                    f"its {side} language is {stated[:40]}, but the translation's is {own}; "
                    "use another model or direction, or correct the language in the file"
                )
