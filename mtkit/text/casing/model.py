"""A truecasing model, in Moses's file format: `the (90/100) The (10)`, one word to a line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mtkit.errors import DataError, UsageError
from mtkit.properties import cached_property
from mtkit.streams import Sink, Source
from mtkit.streams.files import FilePath

_ENTRY = r"\S++[ \t]++\(\d++(?:\.\d++)?(?:/[\d.]++)?\)(?!\S)[ \t]*+"  # Moses's script can write fractions
_LINES = re.compile(rf"(?:[ \t]*+(?:{_ENTRY})*+\n)*+", re.ASCII)
_NO_WORDS = ". (1/1)\n"  # has no effect, but keeps the model of a caseless script from being an empty file


@dataclass(frozen=True)
class CasingModel:
    """The count of each cased form inside sentences. On a tie, the earlier form wins."""

    counts: dict[str, float]

    @cached_property
    def best(self) -> dict[str, str]:
        """From a word in lower case to its most frequent form."""
        ascending = sorted(self.counts, key=self.counts.__getitem__, reverse=True)[::-1]
        return dict(zip(map(str.lower, ascending), ascending, strict=True))

    @classmethod
    def load(cls, path: FilePath) -> "CasingModel":
        if not Path(path).exists() or Path(path).is_dir():
            raise UsageError(f"there is no truecasing model at {path}; make one with `mtkit truecase-train`")
        text = b"".join(_blocks(path)).decode()
        valid_prefix = _LINES.match(text)
        if valid_prefix and valid_prefix.end() < len(text):
            line = text.count("\n", 0, valid_prefix.end()) + 1
            raise DataError(
                f"{path}, line {line}: not a truecasing model, whose lines read like `the (9/10) The (1)`; "
                "give the model before the input, or make one with `mtkit truecase-train`"
            )
        fields = re.findall(r"\S+", text, re.ASCII)
        counts = [float(field[1:-1].partition("/")[0]) for field in fields[1::2]]
        return cls(dict(zip(fields[::2], counts, strict=True)))

    def save(self, path: FilePath) -> None:
        with Sink(path) as sink:
            sink.write(self.as_text().encode())

    def as_text(self) -> str:
        words: dict[str, list[str]] = {}
        for form in self.counts:
            words.setdefault(form.lower(), []).append(form)
        return "".join(map(self._line, words.values())) or _NO_WORDS

    def _line(self, forms: list[str]) -> str:
        count = self.counts.__getitem__
        best, *others = sorted(forms, key=count, reverse=True)
        rest = "".join([f" {form} ({count(form):.15g})" for form in others])
        return f"{best} ({count(best):.15g}/{sum(map(count, forms)):.15g}){rest}\n"


def is_model(path: FilePath) -> bool:
    """Does this file start like a truecasing model? False for a pipe, since reading would consume it."""
    if not Path(path).is_file():
        return False
    try:
        head = next(_blocks(path), b"")
    except DataError:  # a corpus in another encoding, perhaps
        return False
    return bool(head.strip() and _LINES.fullmatch(head.decode()))


def _blocks(path: FilePath) -> Iterator[bytes]:
    return (block.data for block in Source(path, columns=1).blocks())
