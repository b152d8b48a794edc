"""Translate a stream of records, in windows that are fixed by line number."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from mtkit.backends.decoding.translator import TextTranslator, Translation, window_room
from mtkit.backends.interface import Hypothesis, Translator
from mtkit.streams import Report, Sink, Source

NOTES = {
    "split": "too long for the model, and so split, translated and joined",
    "unfinished": "stopped at the length limit, as the model never ended the translation",
}


def translate_stream(
    translator: Translator,
    source: Source,
    sink: Sink,
    *,
    scored: bool = False,
    progress: Callable[[float, int], None] = lambda position, lines: None,
) -> Report:
    """Write column 1's translations: the best alone or, if `scored`, each as `line TAB score TAB text`.

    `progress` is told how much of `source.size` is done, and how many lines.
    """
    report, counts, first_lines = Report(), Counter[str](), dict[str, int]()

    def advance(size: int, share: float) -> None:
        done = report.written + round(size * share)
        progress(source.position * done / report.read, done)

    sink.check(1)
    with sink:
        for first, lines in _windows(source, report):
            if isinstance(translator, TextTranslator):
                found = translator.translate(lines, first, partial(advance, len(lines)))
            else:
                found = translator.translate(lines, first)
            numbered = list(zip(range(first, first + len(lines)), found, strict=True))
            sink.write("".join(_rows(*line, scored) for line in numbered).encode())
            advance(len(lines), 1)
            report.written += len(lines)
            for number, (best, *_) in numbered:
                for note in best.notes if isinstance(best, Translation) else ():
                    counts[note] += 1
                    first_lines.setdefault(note, number)
    report.details = {note: counts[note] for note in ("empty", *NOTES)}
    report.notes = [
        f"{counts[note]:,} line(s) {words} (first: line {first_lines[note]:,})"
        for note, words in NOTES.items()
        if counts[note]
    ]
    return report


def _windows(source: Source, report: Report) -> Iterator[tuple[int, list[str]]]:
    """Whole windows, each with its first line's number; but input that pauses is not kept waiting."""
    first, waiting = 1, list[str]()
    for block in source.blocks():
        report.read += len(block)
        waiting += [text.replace("\t", " ") for text in block.texts(0)]
        while len(waiting) >= (room := window_room(first)) or (waiting and block.paused):
            lines, waiting = waiting[:room], waiting[room:]
            yield first, lines
            first += len(lines)
    if waiting:
        yield first, waiting


def _rows(number: int, hypotheses: list[Hypothesis], scored: bool) -> str:
    if not scored:
        return hypotheses[0].text + "\n"
    return "".join(f"{number}\t{found.score:.4f}\t{found.text}\n" for found in hypotheses)
