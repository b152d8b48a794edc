"""Translate a stream of records, in windows that are fixed by line number."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from mtkit.inference.decoder import Hypothesis
from mtkit.inference.options import SearchOptions
from mtkit.inference.translator import Translator, lines_left_in_window
from mtkit.streams import Block, Report, Sink, Source, ordered_map
from mtkit.streams.parallel import Pool

Window = tuple[int, list[str]]  # the number of the first line, and the lines
NOTES = {
    "split": "too long for the model, and so split, translated and joined",
    "unfinished": "stopped at the length limit, as the model never ended the translation",
}


def translate_stream(
    translator: Translator,
    source: Source,
    sink: Sink,
    options: SearchOptions | None = None,
    *,
    scored: bool = False,
    cluster: Pool | None = None,
    progress: Callable[[float, int], None] = lambda position, lines: None,
) -> Report:
    """Write column 1's translations: the best alone or, if `scored`, each as `line TAB score TAB text`.

    `progress` is told how much of `source.size` is done, and how many lines.
    """
    report, counts, first_lines = Report(), Counter[str](), dict[str, int]()
    if source.shard:
        report.settings["shard"] = source.shard

    def advance(size: int, share: float) -> None:
        done = report.written + round(size * share)
        progress(source.position * done / report.read, done)

    sink.check(1)
    passed_over = _PassedOver()
    work = partial(_translated, translator, options or SearchOptions(), scored, None if cluster else advance)
    # The decoder has threads of its own, so there are no local workers.
    with sink, closing(ordered_map(work, _windows(source, report, passed_over), cluster or 1)) as results:
        for (_, lines), (rows, notes) in results:
            sink.write(rows)
            advance(len(lines), 1)
            report.written += len(lines)
            for number, note in notes:
                counts[note] += 1
                first_lines.setdefault(note, number)
    report.details = {note: counts[note] for note in ("empty", *NOTES)}
    report.notes = [
        f"{counts[note]:,} line(s) {words} (first: line {first_lines[note]:,})"
        for note, words in NOTES.items()
        if counts[note]
    ]
    passed_over.tell(report)
    return report


class _PassedOver:
    """Counts the lines with text after their first column, which is not translated."""

    def __init__(self) -> None:
        self._lines = self._with_empty_source = self._first_with_empty_source = 0

    def see(self, block: Block) -> None:
        for number, (source, *others) in enumerate(block.records(), block.first_line):
            if "".join(others).strip():
                self._lines += 1
                if not source.strip():
                    self._with_empty_source += 1
                    self._first_with_empty_source = self._first_with_empty_source or number

    def tell(self, report: Report) -> None:
        remedy = "--columns 1 translates whole lines"
        if self._lines:
            report.notes.append(f"{self._lines:,} line(s) were translated only up to their first tab; {remedy}")
        if self._with_empty_source:
            report.warnings.append(
                f"{self._with_empty_source:,} line(s) have text only after a tab, and so have an empty translation "
                f"(first: line {self._first_with_empty_source:,}); {remedy}"
            )


def _translated(
    translator: Translator,
    options: SearchOptions,
    scored: bool,
    advance: Callable[[int, float], None] | None,
    window: Window,
) -> tuple[bytes, list[tuple[int, str]]]:
    """The rows to write, and each note with its line's number."""
    first, lines = window
    found = translator.search(lines, options, first_line=first, on_progress=advance and partial(advance, len(lines)))
    numbered = list(zip(range(first, first + len(lines)), found, strict=True))
    notes = [(number, note) for number, (best, *_) in numbered for note in best.notes]
    return "".join(_rows(*line, scored) for line in numbered).encode(), notes


def _windows(source: Source, report: Report, passed_over: _PassedOver) -> Iterator[Window]:
    """Whole windows; but input that pauses is not kept waiting."""
    first, waiting = 1, list[str]()
    for block in source.blocks(with_header=True):
        report.read += len(block)
        if len(source.files) < 2:
            passed_over.see(block)
        first = block.first_line - len(waiting)
        waiting += [text.replace("\t", " ") for text in block.texts(0)]
        while len(waiting) >= (room := lines_left_in_window(first)) or (waiting and block.paused):
            lines, waiting = waiting[:room], waiting[room:]
            yield first, lines
            first += len(lines)
    if waiting:
        yield first, waiting


def _rows(number: int, hypotheses: list[Hypothesis], scored: bool) -> str:
    if not scored:
        return hypotheses[0].text + "\n"
    return "".join(f"{number}\t{found.score:.4f}\t{found.text}\n" for found in hypotheses)
