"""Accounting: records read = records written + records dropped."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from mtkit.streams.files import FilePath, write_text
from mtkit.version import __version__


@dataclass
class Report:
    read: int = 0
    written: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    repaired: Counter[str] = field(default_factory=Counter)
    settings: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what the user should know, in sentences
    warnings: list[str] = field(default_factory=list)  # why the result may be wrong; shown even under --quiet

    def add(self, other: "Report") -> None:
        """Add the counts of another input."""
        self.read += other.read
        self.written += other.written
        self.dropped += other.dropped
        self.repaired += other.repaired
        self.settings.setdefault("input", []).extend(other.settings.get("input", ()))

    def summary(self) -> list[str]:
        parts = [f"read {self.read:,}", f"written {self.written:,}"]
        for verb, counts in (("dropped", self.dropped), ("repaired", self.repaired)):
            if counts.total():
                reasons = ", ".join(f"{reason} {count:,}" for reason, count in ranked(counts).items())
                parts.append(f"{verb} {counts.total():,} ({reasons})")
        return [", ".join(parts), *self.notes]

    def as_dict(self) -> dict[str, Any]:
        counts = {"dropped": ranked(self.dropped), "repaired": ranked(self.repaired)}
        return {**vars(self), **counts, "version": __version__}

    def save(self, path: FilePath) -> None:
        write_text(path, json.dumps(self.as_dict(), indent=2, default=str) + "\n")


def ranked(counts: Counter[str]) -> dict[str, int]:
    """Sorted by count and then by name, so that the order never depends on the block size."""
    return {reason: int(count) for reason, count in sorted(counts.items(), key=lambda c: (-c[1], c[0])) if count}
