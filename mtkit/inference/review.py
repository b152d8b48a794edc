"""What a report says about the translated lines: counts of what happened, and the lines that a person should check."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from mtkit.inference.decoder import Hypothesis
from mtkit.inference.translator import Translator
from mtkit.streams import Report

if TYPE_CHECKING:
    from mtkit.inference.runtimes.remote.runtime import RemoteRuntime

MIN_CONFIDENCE = 0.3  # the geometric mean of the probabilities of an output's subwords
MAX_LISTED = 100_000  # doubtful lines; any more are only counted

# The notes that the summary shows, the most serious first. Each makes a line doubtful.
_SUMMARY = {
    "unfinished": "stopped at the length limit, as the model never ended the translation",
    "loop": "repeat a phrase, even after decoding again",
    "cut_short": "look cut short, even after decoding again",
    "extra_number": "have a number that their source lacks, even after decoding again",
    "last_resort": "may have a placeholder, tag or number in the wrong place, as the model lost or invented one",
    "term_inserted": "had a glossary term inserted, so its grammar may need correcting",
    "match_repaired": "were adapted from a fuzzy match, and may keep words of the other sentence",
    "match_differs": "are from the memory, but differ from their source in a number, a URL, code or an accelerator",
    "split": "too long for the model, and so split, translated and joined",
}
_COUNTED = ("empty", "copied", "retried", *_SUMMARY)
# Those of a language model. The first four leave a line without a translation.
_SUMMARY = {
    "refused": "are empty, as the model refused to translate them",
    "truncated": "are empty, as the model's answers were cut off",
    "chatter": "are empty, as the model's answers were not just a translation",
    "empty_answer": "are empty, as the model's answers were",
    "echoed": "are untranslated, as the model only repeated them",
    **_SUMMARY,
    "chatter_removed": "had a preamble, a remark or quotes removed from the model's answer",
    "asked_again": "were asked for again, as the first answer was not a translation",
}


class Remark(NamedTuple):
    line: int
    notes: tuple[str, ...]
    confidence: float | None


def remark(line: int, best: Hypothesis, has_probabilities: bool, sampled: bool) -> Remark | None:
    """None for an ordinary line."""
    confidence = math.exp(best.log_probability / best.length) if has_probabilities and best.length else None
    notes = best.notes
    if confidence is not None and confidence < MIN_CONFIDENCE and not sampled:
        notes += ("low_confidence",)
    return Remark(line, notes, confidence) if notes else None


class Review:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._first_lines: dict[str, int] = {}
        self._doubtful: list[dict[str, Any]] = []

    @property
    def counts(self) -> Counter[str]:
        """The number of lines with each note."""
        return self._counts

    def add(self, remark: Remark) -> None:
        for note in remark.notes:
            self._counts[note] += 1
            self._first_lines.setdefault(note, remark.line)
        reason = next((note for note in (*_SUMMARY, "low_confidence") if note in remark.notes), None)
        if reason is None:
            return
        self._counts["doubtful"] += 1
        if len(self._doubtful) < MAX_LISTED:
            confidence = None if remark.confidence is None else round(remark.confidence, 3)
            self._doubtful.append({"line": remark.line, "reason": reason, "confidence": confidence})

    def add_to(self, report: Report) -> None:
        report.details |= {note: self._counts[note] for note in (*_COUNTED, "doubtful")}
        report.details["doubtful_lines"] = self._doubtful
        report.notes += [
            f"{self._counts[note]:,} line(s) {words} (first: line {self._first_lines[note]:,})"
            for note, words in _SUMMARY.items()
            if self._counts[note]
        ]
        if failed := self._counts["no_translation"]:
            report.warnings.append(
                f"{failed:,} line(s) have no usable translation, and are empty "
                f"(first: line {self._first_lines['no_translation']:,}); --report lists them"
            )


def add_language_model(report: Report, translator: Translator) -> None:
    """The requests, the tokens and the unusable answers of a language model, since it was opened."""
    if not translator.is_remote:
        return
    counts = cast("RemoteRuntime", translator.runtime).counts
    report.details["language_model"] = dict(counts)
    note = "{requests:,} request(s), with {prompt_tokens:,} prompt and {completion_tokens:,} completion tokens"
    report.notes.append(note.format_map(counts))
    if counts["resumed"]:
        report.notes.append(f"resumed: {counts['resumed']:,} answer(s) came from the journal of a stopped run")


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
    if notes["terms"]:
        report.notes.append(f"the model translated {notes['terms']:,} line(s) with glossary terms")
    else:
        report.warnings.append(
            "no line that the model translated has a glossary term; if some should, check that the source terms "
            "are in the glossary's first column, or name its languages in a header row"
        )


def _add_memory(report: Report, notes: Counter[str]) -> None:
    from mtkit.terminology.memory import BANDS

    counts = {band: notes[f"match:{band}"] for band in BANDS}
    total = max(1, sum(counts.values()))
    report.details["matches"] = {band: {"lines": count, "share": count / total} for band, count in counts.items()}
    shares = ", ".join(f"{band} {count / total:.1%}" for band, count in counts.items() if count)
    report.notes.append(f"memory matches: {shares or 'no lines'}")
