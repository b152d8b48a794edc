"""What a report says about the glossary and the translation memory."""

from collections import Counter

from mtkit.inference.translator import Translator
from mtkit.streams import Report


def add_terminology(report: Report, notes: Counter[str], translator: Translator) -> None:
    """`notes` counts the lines that have each note."""
    if translator.glossary:
        _add_glossary(report, notes)
    if translator.memory:
        _add_memory(report, notes)


def _add_glossary(report: Report, notes: Counter[str]) -> None:
    report.details["glossary"] = {
        "lines_with_terms": notes["terms"],
        "decoded_again": notes["term_guided"],
        "inserted": notes["term_inserted"],
    }
    report.notes.append(f"the model translated {notes['terms']:,} line(s) with glossary terms")


def _add_memory(report: Report, notes: Counter[str]) -> None:
    from mtkit.terminology.memory import BANDS

    counts = {band: notes[f"match:{band}"] for band in BANDS}
    total = max(1, sum(counts.values()))
    report.details["matches"] = {band: {"lines": count, "share": count / total} for band, count in counts.items()}
    shares = ", ".join(f"{band} {count / total:.1%}" for band, count in counts.items() if count)
    report.notes.append(f"memory matches: {shares or 'no lines'}")
