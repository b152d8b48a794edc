"""Keep records by language, or label them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters.langid.confusions import unsupported_script
from mtkit.filters.langid.identifier import Identifier, labels_for, load_identifier
from mtkit.filters.shape import drop_missing_targets, require_pairs
from mtkit.streams import Block, Filter, Outcome, Report, Transform
from mtkit.streams.report import ranked
from mtkit.text.languages import known_code, language_code


def label_codes(identifier: Identifier) -> np.ndarray:
    """Each label's language code. The last item, `und`, is for lines with no words."""
    codes = [label if len(label) == 2 else known_code(label) or label for label in identifier.labels]
    return np.array([*codes, "und"], object)


@dataclass
class LanguageFilter(Filter):
    languages: Sequence[str]  # of column 1, and of column 2 if there are two
    strict: bool = False  # require the best label to match, instead of dropping only on strong evidence
    model: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.languages, str) or len(self.languages) not in (1, 2):
            raise UsageError('pass a list of one or two languages, such as ["fr", "en"]')
        self._tags = list(self.languages)
        self.languages = [language_code(language) for language in self.languages]
        self._identifier = load_identifier(self.model)
        self._expected = [labels_for(self._identifier, language) for language in self.languages]
        self._codes = label_codes(self._identifier)
        # Untranslated text and swapped sides are the most common errors, so their languages need less evidence.
        self._likely = [*chain(*self._expected), *np.flatnonzero(self._codes == "en").tolist()]
        self._unsupported = [self.model is None and unsupported_script(tag) is not None for tag in self._tags]
        self.start(2)

    def start(self, columns: int) -> None:
        if len(self.languages) == 2:
            require_pairs(columns, "checking two languages")
        self._columns = columns
        self.swapped = False
        self._seen: list[Counter[str]] = [Counter() for _ in self.languages]  # best labels of dropped lines
        self._votes = np.zeros((len(self.languages), len(self.languages)), np.int64)  # by side and named language

    def work(self, block: Block, outcome: Outcome) -> None:
        if len(self.languages) == 2:
            drop_missing_targets(block, outcome)
        reasons = ["language"] if block.columns == 1 else ["source-language", "target-language"]
        outcome.extra = []
        for side, expected in enumerate(self._expected):
            predictions = self._identifier.guess(block, side, expected, self._likely)
            wrong = ~np.isin(predictions.best, expected) if self.strict else predictions.foreign
            if self._unsupported[side] and (in_script := unsupported_script(self._tags[side])):
                wrong &= ~np.array([in_script(text) for text in block.texts(side)], bool)
            outcome.drop(wrong, reasons[side])
            counts = np.bincount(predictions.best[predictions.best >= 0], minlength=len(self._codes))
            votes = [counts[labels].sum() for labels in self._expected]
            outcome.extra.append((Counter(self._codes[predictions.best[wrong]].tolist()), votes))

    def add_to_totals(self, extra: list[tuple[Counter[str], list[int]]]) -> None:
        for side, (labels, votes) in enumerate(extra):
            self._seen[side].update(labels)
            self._votes[side] += votes

    def finish(self, report: Report) -> None:
        if report.read and self._columns > len(self.languages) == 1:
            report.notes.append("checked column 1 only; name two languages to check both sides")
        for tag, unsupported in zip(self._tags, self._unsupported, strict=True):
            if unsupported:
                report.warnings.append(
                    f"the built-in model does not know {tag}, so every line in that script was kept; "
                    "name a model that does with --model, such as cis-lmu/glotlid"
                )
        seen = report.details["seen_instead"] = [ranked(side) for side in self._seen]
        wrong_sides = {
            side: next(iter(found)) for side, found in enumerate(seen) if 2 * sum(found.values()) > report.read
        }
        for side in wrong_sides:
            counts = ", ".join(f"{code} {count:,}" for code, count in list(seen[side].items())[:3])
            report.notes.append(f"the dropped text of column {side + 1} looks like {counts}")
        self.swapped = self._looks_swapped(report.read)
        if self.swapped:
            wrong_sides = dict(enumerate(reversed(self.languages)))
        if wrong_sides:
            findings = [
                f"column {side + 1} looks like {code}, not {self.languages[side]}" for side, code in wrong_sides.items()
            ]
            remedy = (
                "the columns seem to be swapped" if self.swapped else "check the codes and the order of the columns"
            )
            dropped = f"{report.read - report.written:,} of {report.read:,} records were dropped"
            report.warnings.append(f"{dropped}: {'; '.join(findings)}; {remedy}")

    def _looks_swapped(self, records: int) -> bool:
        """Uses best labels and not drops, because short lines are rarely dropped even when all are swapped."""
        if len(self.languages) == 1 or not all(self._seen):
            return False
        own, other = self._votes.diagonal(), self._votes[:, ::-1].diagonal()
        return bool(np.all((other > 2 * own) & (4 * other > records)))


@dataclass
class LanguageLabels(Transform):
    """Prefix each line with the code and confidence of its first column."""

    model: str | None = None

    def __post_init__(self) -> None:
        self._identifier = load_identifier(self.model)
        self._codes = np.array([f"{code}\t".encode() for code in label_codes(self._identifier)], object)
        self._confidence_texts = np.array([f"{level / 1000:.3f}\t".encode() for level in range(1001)], object)

    def apply(self, block: Block) -> bytes:
        predictions = self._identifier.guess(block, 0)
        parts = [b""] * (3 * len(block))
        parts[0::3] = self._codes[predictions.best].tolist()
        parts[1::3] = self._confidence_texts[np.rint(1000 * predictions.confidence).astype(int)].tolist()
        parts[2::3] = block.lines()
        return b"".join(parts)
