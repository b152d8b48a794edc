"""Keep records by language, or label them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters.langid.identifier import Identifier, labels_for, load_identifier
from mtkit.filters.shape import drop_lone_sources, require_pairs
from mtkit.streams import Block, Filter, Outcome, Report, Transform
from mtkit.streams.report import ranked
from mtkit.text.languages import known_code, language_code


def label_codes(identifier: Identifier) -> np.ndarray:
    """Each label's language code; the last item, `und`, is for lines with nothing to go on."""
    codes = [label if len(label) == 2 else known_code(label) or label for label in identifier.labels]
    return np.array([*codes, "und"], object)


@dataclass
class LanguageFilter(Filter):
    languages: Sequence[str]  # of column 1, and of column 2 if there are two
    strict: bool = False  # demand the best label, instead of dropping only on evidence
    model: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.languages, str) or len(self.languages) not in (1, 2):
            raise UsageError("give a list of one or two languages")
        self.languages = [language_code(language) for language in self.languages]
        self._identifier = load_identifier(self.model)
        self._expected = [labels_for(self._identifier, language) for language in self.languages]
        self._codes = label_codes(self._identifier)
        self.start(2)

    def start(self, columns: int) -> None:
        if len(self.languages) == 2:
            require_pairs(columns, "checking two languages")
        self._columns, self.swapped = columns, False
        self._seen: list[Counter[str]] = [Counter() for _ in self.languages]

    def work(self, block: Block, outcome: Outcome) -> None:
        if len(self.languages) == 2:
            drop_lone_sources(block, outcome)
        reasons = ["language"] if block.columns == 1 else ["source-language", "target-language"]
        outcome.extra = []
        for side, expected in enumerate(self._expected):
            guesses = self._identifier.guess(block, side, expected)
            wrong = ~np.isin(guesses.best, expected) if self.strict else guesses.foreign
            outcome.drop(wrong, reasons[side])
            outcome.extra.append(Counter(self._codes[guesses.best[wrong]].tolist()))

    def settle(self, block: Block, outcome: Outcome) -> None:
        for seen, labels in zip(self._seen, outcome.extra, strict=True):
            seen.update(labels)

    def finish(self, report: Report) -> None:
        if report.read and self._columns > len(self.languages) == 1:
            report.notes.append("checked column 1 only; name two languages to check both sides")
        seen = report.details["seen_instead"] = [ranked(side) for side in self._seen]
        instead = {side: next(iter(found)) for side, found in enumerate(seen) if 2 * sum(found.values()) > report.read}
        if instead:
            findings = [
                f"column {side + 1} looks like {code}, not {self.languages[side]}" for side, code in instead.items()
            ]
            self.swapped = len(instead) == 2 and list(instead.values()) == list(self.languages)[::-1]
            remedy = (
                "the columns seem to be swapped" if self.swapped else "check the codes and the order of the columns"
            )
            report.notes.append(f"most of the input was dropped: {'; '.join(findings)}; {remedy}")


@dataclass
class LanguageLabels(Transform):
    """Prefix each line with the code and confidence of its first column."""

    model: str | None = None

    def __post_init__(self) -> None:
        self._identifier = load_identifier(self.model)
        self._codes = np.array([f"{code}\t".encode() for code in label_codes(self._identifier)], object)
        self._levels = np.array([f"{level / 1000:.3f}\t".encode() for level in range(1001)], object)

    def apply(self, block: Block) -> bytes:
        guesses = self._identifier.guess(block, 0)
        parts = [b""] * (3 * len(block))
        parts[0::3] = self._codes[guesses.best].tolist()
        parts[1::3] = self._levels[np.rint(1000 * guesses.confidence).astype(int)].tolist()
        parts[2::3] = block.lines()
        return b"".join(parts)
