"""A running text, translated as it arrives. Only the current sentence and the model's history are kept."""

from collections.abc import Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from mtkit.evaluation.latency import units
from mtkit.evaluation.policies import Policy
from mtkit.models.tokenizer import SOURCE
from mtkit.simultaneous.input import BREAK
from mtkit.simultaneous.model import Context, SimultaneousModel
from mtkit.simultaneous.segmenter import Segmenter
from mtkit.simultaneous.streams import SourcePrefix, StreamBatch, warm_up
from mtkit.streams import Report, Sink


class Interpreter:
    """Reads one word at a time, and returns the output that becomes final. Each segment ends in a line feed."""

    def __init__(self, model: SimultaneousModel, policy: Policy, segmenter: Segmenter | None = None) -> None:
        self.model, self.policy, self._segmenter = model, policy, segmenter or model.segmenter()
        self._context = Context(model)
        warm_up(model)
        self._start()

    def push(self, word: str) -> str:
        """In unspaced text, `word` is a character, after a space if it has one."""
        word = " " + word.strip() if self.model.source_unit == "word" else word
        cut = self._words and (self._segmenter.ends_before(self._words, word) or self._overflows(word))
        earlier = self.end() if cut else ""
        self._words.append(word)
        return earlier + (self.end() if self._segmenter.ends_after(self._words) else self._read(ended=False))

    def end(self) -> str:
        """Close the current segment, if there is one."""
        if not self._words:
            return ""
        text, stream = self._read(ended=True), self._batch.streams[0][0]
        self._context.add("".join(self._words), stream.source, tuple(stream.pieces))
        self._start()
        return text.rstrip(" ") + "\n"

    def _start(self) -> None:
        self._words: list[str] = []
        self._batch = StreamBatch(self.model, [self.policy], [[self._context.history]], live=True)

    def _overflows(self, word: str) -> bool:
        text = "".join([*self._words, word]).strip()
        return len(self.model.tokenizer.pieces([text], SOURCE)[0]) > self.model.max_source_length

    def _read(self, ended: bool) -> str:
        written = self._batch.streams[0][0].words
        before = len(written)
        self._batch.read(
            [SourcePrefix(0, self._segmenter.add_case_and_punctuation("".join(self._words).strip(), ended), ended)]
        )
        if self.model.word_boundaries.unit == "char":
            return "".join(word.text for word in written[before:])
        return "".join(f"{unit} " for word in written[before:] for unit in word.units)


def translate_live(interpreter: Interpreter, words: Iterable[str], sink: Sink, actions: Path | None = None) -> Report:
    """Write and flush each word once it is final. `actions` gets an R for each word read and a W for each written."""
    report, segments = Report(), 0
    with sink, Sink(actions) if actions else nullcontext() as log:
        for word in chain(words, [BREAK]):
            text = interpreter.end() if word == BREAK else interpreter.push(word)
            read, written = word != BREAK, len(units(text, interpreter.model.word_boundaries.unit))
            if text:
                sink.write(text.encode())
            if log and (read or written):
                steps = (["R"] if read else []) + ["W"] * written
                log.write(" ".join(steps).encode() + b"\n")
            report.read += read
            report.written += written
            segments += text.count("\n")
    report.settings = {"live": True, "beam": 1, "policy": interpreter.policy.name, **vars(interpreter.policy)}
    report.details = {"segments": segments, "unit": interpreter.model.word_boundaries.unit}
    report.notes = [f"those are words, in {segments:,} segment(s)"]
    return report
