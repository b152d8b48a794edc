"""Monolingual text for training."""

from collections.abc import Sequence
from pathlib import Path

from mtkit.errors import DataError, UsageError
from mtkit.filters.dedup import Dedup
from mtkit.filters.langid import LanguageFilter
from mtkit.streams import Source, run
from mtkit.text.languages import matching_tags


class _MonoDedup(Dedup):
    """Removes duplicates and dev sentences."""

    def start(self, columns: int) -> None:
        if columns > 1:
            raise UsageError("--mono takes one column of text; choose it with cut, or give pairs to --corpus")
        super().start(columns)


def with_tags(mono: Sequence[tuple[str, Source]], languages: Sequence[str]) -> list[tuple[str, Source]]:
    """Name each text's language as the model does, where that is clear: `pt=` serves a `pt-BR` model."""
    tagged = []
    for name, text in mono:
        matching = matching_tags(name, languages)
        tagged.append((matching[0] if len(matching) == 1 else name, text))
    return tagged


def read_mono(
    language: str,
    sources: Sequence[Source],
    against: Sequence[tuple[str, str]],
    scratch: Path,
    name: str,
    notes: list[str],
) -> list[Path]:
    """Copies of one language's texts, without duplicates, dev sentences and lines in other languages."""
    files = []
    for number, source in enumerate(sources):
        distinct = scratch / "distinct.txt"
        file = scratch / f"{name}-{number}.txt"
        report = run(_MonoDedup(against=[Source.of(against)] if against else []), source, distinct)
        try:
            checked = run(LanguageFilter([language]), Source(distinct, columns=1, encoding="utf-8"), file)
            report.written, report.notes = checked.written, checked.notes
            report.dropped += checked.dropped
            distinct.unlink()
        except UsageError:  # the identifier does not know this language
            distinct.replace(file)
        if not report.written or report.notes:
            raise DataError(f"--mono {language}={source.name}: {'; '.join(report.summary())}; give text in {language}")
        notes.append(f"{source.name}: {report.summary()[0]}")
        files.append(file)
    return files
