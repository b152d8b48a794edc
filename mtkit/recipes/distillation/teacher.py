"""The teacher's translations, made in blocks. A journal keeps each block, so that none is translated twice."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from mtkit.evaluation.metrics import Chrf
from mtkit.inference.decoder import one_line
from mtkit.inference.options import SearchOptions
from mtkit.inference.translator import Translator
from mtkit.recipes.backtranslation.journal import Journal, open_journal
from mtkit.recipes.job import ResumableJob
from mtkit.streams import Sink
from mtkit.streams.parallel import cores

MIN_BLOCK, MAX_BLOCK = 16, 1000  # lines
BLOCK_SECONDS = 30  # under a time limit, a block is sized to take at most this long


@dataclass
class Translated:
    """What the teacher did with one text. The first block loads the model, so it is timed only if it is alone."""

    lines: int = 0
    timed_lines: int = 0  # the last ones
    timed_bytes: int = 0  # of their sources
    seconds: float = 0.0  # for those lines
    threads: int = 1

    @property
    def bytes_per_second(self) -> float:
        return self.timed_bytes / self.seconds


@dataclass
class Teacher:
    translator: Translator
    job: ResumableJob
    on_status: Callable[[str], None]

    def file(self, name: str) -> Path:
        """Each source of this text that was translated, and its translation."""
        return self.job.work / f"{name}.tsv"

    def translate(self, name: str, records: Iterable[Sequence[str]], beam: int, until: float | None) -> Translated:
        """Translate sources until the job has run for `until` seconds. Each has a reference, which may be empty."""
        # The stage is recorded before the journal is deleted, so that one of the two always exists.
        with open_journal(self.file(name), f"{name} {beam}") as journal:
            done = self.job.stage(name, Translated, partial(self._translate, name, records, beam, until, journal))
        self.translator.clear_journal()
        return done

    def _translate(
        self, name: str, records: Iterable[Sequence[str]], beam: int, until: float | None, journal: Journal
    ) -> Translated:
        done = Translated(threads=self.translator.options.threads or cores())
        remaining, size, blocks = iter(records), MIN_BLOCK, 0
        with Sink(self.file(name)) as sink:
            while block := list(islice(remaining, size)):
                key = json.dumps(block).encode()
                result = journal.recall(key)
                if result is None:
                    if done.lines and until is not None and self.job.elapsed() >= until:
                        break
                    result = self._translate_block(block, beam, until)
                    journal.record(key, result)
                    self.job.save_time()
                texts, seconds, size = result
                rows = zip(block, texts, strict=True)
                sink.write("".join(f"{source}\t{text}\n" for (source, _), text in rows).encode())
                blocks += 1
                if blocks == 2:
                    done.timed_lines, done.timed_bytes, done.seconds = 0, 0, 0.0
                done.lines += len(block)
                done.timed_lines += len(block)
                done.timed_bytes += sum(len(source.encode()) for source, _ in block)
                done.seconds += seconds
                self.on_status(f"teacher: {done.lines:,} {name} lines")
        return done

    def _translate_block(
        self, block: list[Sequence[str]], beam: int, until: float | None
    ) -> tuple[list[str], float, int]:
        """The translations, their time, and the size of the next block, which a resumed run must know."""
        sources, references = zip(*block, strict=True)
        options = SearchOptions(beam=beam, nbest=beam if any(references) else 1)
        started = time.monotonic()
        found = self.translator.search(sources, options)
        seconds = time.monotonic() - started
        texts = _nearest([[one_line(entry.text).strip() for entry in nbest] for nbest in found], references)
        if until is None:
            return texts, seconds, MAX_BLOCK
        size = int(len(block) / seconds * min(BLOCK_SECONDS, until - self.job.elapsed()))
        return texts, seconds, min(MAX_BLOCK, max(MIN_BLOCK, size))


def _nearest(nbest_lists: list[list[str]], references: Sequence[str]) -> list[str]:
    """Of each n-best list, the entry with the highest chrF against the reference. A tie goes to the earlier one."""
    if not any(references):
        return [nbest[0] for nbest in nbest_lists]
    entries = [text for nbest in nbest_lists for text in nbest]
    repeated = [reference for nbest, reference in zip(nbest_lists, references, strict=True) for _ in nbest]
    chrf = Chrf()
    scores = iter(chrf.sentence_scores(chrf.statistics([entries], [repeated])[0]))
    nearest = []
    for nbest in nbest_lists:
        own = list(islice(scores, len(nbest)))
        nearest.append(nbest[own.index(max(own))])
    return nearest
