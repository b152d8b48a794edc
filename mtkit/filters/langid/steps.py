"""Keep records by language, or label them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters.langid.confusions import unlearned_script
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
        self._tags = list(self.languages)
        self.languages = [language_code(language) for language in self.languages]
        self._identifier = load_identifier(self.model)
        self._expected = [labels_for(self._identifier, language) for language in self.languages]
        self._codes = label_codes(self._identifier)
        # Untranslated text and swapped sides are the commonest faults, so their languages need less evidence.
        self._likely = [*chain(*self._expected), *np.flatnonzero(self._codes == "en").tolist()]
        self._unlearned = [self.model is None and unlearned_script(tag) is not None for tag in self._tags]
        self.start(2)

    def start(self, columns: int) -> None:
        if len(self.languages) == 2:
            require_pairs(columns, "checking two languages")
        self._columns, self.swapped = columns, False
        self._seen: list[Counter[str]] = [Counter() for _ in self.languages]  # best labels of dropped lines
        self._votes = np.zeros((len(self.languages), len(self.languages)), np.int64)  # by side and named language

    def work(self, block: Block, outcome: Outcome) -> None:
        if len(self.languages) == 2:
            drop_lone_sources(block, outcome)
        reasons = ["language"] if block.columns == 1 else ["source-language", "target-language"]
        outcome.extra = []
        for side, expected in enumerate(self._expected):
            guesses = self._identifier.guess(block, side, expected, self._likely)
            wrong = ~np.isin(guesses.best, expected) if self.strict else guesses.foreign
            if self._unlearned[side] and (in_script := unlearned_script(self._tags[side])):
                wrong &= ~np.array([in_script(text) for text in block.texts(side)], bool)
            outcome.drop(wrong, reasons[side])
            counts = np.bincount(guesses.best[guesses.best >= 0], minlength=len(self._codes))
            votes = [counts[labels].sum() for labels in self._expected]
            outcome.extra.append((Counter(self._codes[guesses.best[wrong]].tolist()), votes))

    def settle(self, block: Block, outcome: Outcome) -> None:
        for side, (labels, votes) in enumerate(outcome.extra):
            self._seen[side].update(labels)
            self._votes[side] += votes

    def finish(self, report: Report) -> None:
        if report.read and self._columns > len(self.languages) == 1:
            report.notes.append("checked column 1 only; name two languages to check both sides")
        for tag, unlearned in zip(self._tags, self._unlearned, strict=True):
            if unlearned:
                report.warnings.append(
                    f"the built-in model does not know {tag}, so every line in that script was kept; "
                    "name a model that does with --model, such as cis-lmu/glotlid"
                )
        seen = report.details["seen_instead"] = [ranked(side) for side in self._seen]
        instead = {side: next(iter(found)) for side, found in enumerate(seen) if 2 * sum(found.values()) > report.read}
        for side in instead:
            counts = ", ".join(f"{code} {count:,}" for code, count in list(seen[side].items())[:3])
            report.notes.append(f"the dropped text of column {side + 1} looks like {counts}")
        self.swapped = self._looks_swapped(report.read)
        if self.swapped:
            instead = dict(enumerate(reversed(self.languages)))
        if instead:
            findings = [
                f"column {side + 1} looks like {code}, not {self.languages[side]}" for side, code in instead.items()
            ]
            remedy = (
                "the columns seem to be swapped" if self.swapped else "check the codes and the order of the columns"
            )
            dropped = f"{report.read - report.written:,} of {report.read:,} records were dropped"
            report.warnings.append(f"{dropped}: {'; '.join(findings)}; {remedy}")

    def _looks_swapped(self, records: int) -> bool:
        """By best labels and not by drops, because short lines are seldom dropped even when all are swapped."""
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
        self._levels = np.array([f"{level / 1000:.3f}\t".encode() for level in range(1001)], object)

    def apply(self, block: Block) -> bytes:
        guesses = self._identifier.guess(block, 0)
        parts = [b""] * (3 * len(block))
        parts[0::3] = self._codes[guesses.best].tolist()
        parts[1::3] = self._levels[np.rint(1000 * guesses.confidence).astype(int)].tolist()
        parts[2::3] = block.lines()
        return b"".join(parts)
