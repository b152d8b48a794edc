"""Translate a stream of records, in windows that are fixed by line number."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from mtkit.inference.decoder import Hypothesis, one_line
from mtkit.inference.options import SearchOptions
from mtkit.inference.review import Remark, Review, add_language_model, add_terminology, remark
from mtkit.inference.translator import WINDOW, Translator, lines_left_in_window
from mtkit.streams import Block, Report, Sink, Source, ordered_map
from mtkit.streams.parallel import Pool, Workers

Window = tuple[int, list[str]]  # the number of the first line, and the lines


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

    `progress` receives how much of `source.size` is done, and how many lines.
    """
    report = Report()
    review = Review()
    if source.shard:
        report.settings["shard"] = source.shard

    def advance(size: int, share: float) -> None:
        done = report.written + round(size * share)
        progress(source.position * done / report.read, done)

    sink.check(1)
    other_columns = _OtherColumns()
    work = partial(_translated, translator, options or SearchOptions(), scored, None if cluster else advance)
    windows = _windows(source, WINDOW if cluster else translator.window, report, other_columns)
    workers = cluster or local_workers(translator, lambda window: len(window[1]))
    with sink, closing(ordered_map(work, windows, workers)) as results:
        for (_, lines), (rows, remarks) in results:
            sink.write(rows)
            advance(len(lines), 1)
            report.written += len(lines)
            for line_remark in remarks:
                review.add(line_remark)
    review.add_to(report)
    add_terminology(report, review.counts, translator)
    add_language_model(report, translator)
    translator.clear_journal()
    other_columns.add_to(report)
    return report


def local_workers(translator: Translator, lines: Callable[[Any], int]) -> Workers:
    """On a CPU there are none, as the decoder's threads use all the cores. `lines` counts those of a window."""
    if translator.runtime.device != "cuda":
        return 1
    from mtkit.inference.stage_workers import StageWorkers

    return StageWorkers(translator, lines)


class _OtherColumns:
    """Counts the lines with text after their first column, which is not translated."""

    def __init__(self) -> None:
        self._lines = self._with_empty_source = self._first_with_empty_source = 0

    def count(self, block: Block) -> None:
        for number, (source, *others) in enumerate(block.records(), block.first_line):
            if "".join(others).strip():
                self._lines += 1
                if not source.strip():
                    self._with_empty_source += 1
                    self._first_with_empty_source = self._first_with_empty_source or number

    def add_to(self, report: Report) -> None:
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
) -> tuple[bytes, list[Remark]]:
    """The rows to write, and the remarks on their lines."""
    first, lines = window
    on_progress = partial(advance, len(lines)) if advance else None
    found = translator.search(lines, options, first_line=first, on_progress=on_progress)
    numbered = list(zip(range(first, first + len(lines)), found, strict=True))
    has_probabilities = translator.decoder.gives_probabilities(options)
    remarks = [remark(number, best, has_probabilities, options.sample) for number, (best, *_) in numbered]
    return "".join(_rows(*line, scored) for line in numbered).encode(), list(filter(None, remarks))


def _windows(source: Source, size: int, report: Report, other_columns: _OtherColumns) -> Iterator[Window]:
    """Whole windows, except that input which pauses is translated at once."""
    first, waiting = 1, list[str]()
    for block in source.blocks(with_header=True):
        report.read += len(block)
        if len(source.files) < 2 and source.columns is None:  # otherwise the user has named the columns
            other_columns.count(block)
        first = block.first_line - len(waiting)
        waiting += map(one_line, block.texts(0))
        while len(waiting) >= (room := lines_left_in_window(first, size)) or (waiting and block.paused):
            lines, waiting = waiting[:room], waiting[room:]
            yield first, lines
            first += len(lines)
    if waiting:
        yield first, waiting


def _rows(number: int, hypotheses: list[Hypothesis], scored: bool) -> str:
    texts = ["" if "empty" in found.notes else found.text for found in hypotheses]
    if not scored:
        return texts[0] + "\n"
    return "".join(f"{number}\t{found.score:.4f}\t{text}\n" for found, text in zip(hypotheses, texts, strict=True))
