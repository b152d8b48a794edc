"""Drafts from a CTranslate2 export, by prefix decoding. Its encoder is bidirectional, so each draft re-encodes."""

import json
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from mtkit.errors import JobError
from mtkit.inference.runtimes.ctranslate2 import CTranslate2Runtime
from mtkit.models.tokens import PromptTemplate
from mtkit.properties import cached_property
from mtkit.simultaneous.drafts import Draft, History, Pieces, WordBoundaries

BATCH_SIZE = 128


class _Job(NamedTuple):
    source: Pieces
    forced: Pieces
    draft: Draft


@dataclass
class _Row:
    """One search. It also serves jobs with more forced pieces, as long as its output matches theirs."""

    source: Pieces
    forced: Pieces
    jobs: list[_Job]


class ForcedEngine:
    max_streams = 12_000

    def __init__(
        self, runtime: CTranslate2Runtime, template: PromptTemplate, word_boundaries: WordBoundaries, alone: bool
    ) -> None:
        """With `alone`, one sentence comes at a time, and has all the threads."""
        self._export = runtime.path
        self._word_boundaries = word_boundaries
        self._eos = runtime.eos
        parallel_batches = 1 if alone else runtime.threads
        config = json.loads((runtime.path / "config.json").read_bytes())
        # The EOS token must wait for the end of the source, so CTranslate2 may not add it.
        suffix = (self._eos,) if config.get("add_source_eos") else ()
        self.template = template._replace(source_suffix=template.source_suffix + suffix)
        changed = json.dumps(config | {"add_source_eos": False}).encode()
        self._model = runtime.open_model(parallel_batches, {"config.json": changed})
        self._threads = ThreadPoolExecutor(parallel_batches)

    def open(self, histories: Sequence[Sequence[History]]) -> "_Session":
        return _Session(self, [history for streams in histories for history in streams])

    def run(self, jobs: list[_Job]) -> None:
        while jobs:
            jobs, blocked = self._search(_merged_rows(jobs))
            # CTranslate2 cannot ban pieces for one step alone, so that step gets a search of its own.
            jobs += self._search([_Row(job.source, job.forced, [job]) for job in blocked], word_start=True)[0]

    @cached_property
    def _word_continuations(self) -> list[list[str]]:
        files = (self._export / f"{name}_vocabulary.json" for name in ("target", "shared"))
        pieces = json.loads(next(filter(Path.exists, files)).read_bytes())
        return [[piece] for piece in pieces if piece != self._eos and not self._word_boundaries.can_follow_word(piece)]

    def _search(self, rows: list[_Row], word_start: bool = False) -> tuple[list[_Job], list[_Job]]:
        """Return the jobs that need another search, and those that would have extended a written word."""
        found = list(self._threads.map(lambda batch: self._search_batch(batch, word_start), _batches(rows)))
        return [job for retry, _ in found for job in retry], [job for _, blocked in found for job in blocked]

    def _search_batch(self, rows: list[_Row], word_start: bool) -> tuple[list[_Job], list[_Job]]:
        retry: list[_Job] = []
        blocked: list[_Job] = []

        def on_step(step: Any) -> bool:
            row, position = rows[step.batch_id], step.step
            if position < len(row.forced):
                return False
            jobs, row.jobs, token = row.jobs, [], step.token
            for job in jobs:
                if position < len(job.forced):
                    job.draft.steps += 1
                    (row.jobs if token == job.forced[position] else retry).append(job)
                elif job.draft.after_word and token != self._eos and not self._word_boundaries.can_follow_word(token):
                    blocked.append(job)
                elif job.draft.add_piece(None if token == self._eos else token):
                    continue
                elif word_start:
                    retry.append(job._replace(forced=(*job.forced, token)))
                else:
                    row.jobs.append(job)
            return not row.jobs

        for row in rows:
            for job in row.jobs:
                job.draft.steps += len(row.forced) + len(row.source) // 2
        try:
            self._model.translate_batch(
                [list(row.source) for row in rows],
                [list(row.forced) for row in rows],
                beam_size=1,
                max_input_length=0,
                max_decoding_length=max(len(job.forced) + job.draft.limit for row in rows for job in row.jobs),
                min_decoding_length=len(rows[0].forced) + 1 if _must_write(rows[0]) else 0,
                disable_unk=True,
                suppress_sequences=self._word_continuations if word_start else None,
                callback=on_step,
            )
        except RuntimeError as error:
            raise JobError(f"decoding failed ({error}); try --device cpu") from None
        # CTranslate2's thread releases the callback late, and aborts if Python or the model is gone by then.
        released = Event()
        weakref.finalize(on_step, released.set)
        del on_step
        released.wait(timeout=1)
        return retry, blocked


@dataclass
class _Session:
    engine: ForcedEngine
    histories: list[History]

    def fill(self, drafts: Sequence[Draft]) -> None:
        before, after, target_prefix = self.engine.template
        jobs = []
        for draft in drafts:
            history = self.histories[draft.stream]
            source = (*before, *history.source, *draft.source, *(after if draft.ended else ()))
            jobs.append(_Job(source, (*target_prefix, *history.target, *draft.pieces), draft))
        self.engine.run(jobs)


def _merged_rows(jobs: list[_Job]) -> list[_Row]:
    """Merge jobs: a sentence's output under a higher k is often a prefix of that under a lower k."""
    rows: list[_Row] = []
    for job in sorted(jobs, key=lambda job: (job.source, job.forced)):
        if not rows or (job.source, job.forced[: len(rows[-1].forced)]) != (rows[-1].source, rows[-1].forced):
            rows.append(_Row(job.source, job.forced, []))
        rows[-1].jobs.append(job)
    return rows


def _must_write(row: _Row) -> bool:
    """No finished sentence has an empty translation."""
    return row.jobs[0].draft.ended and not row.jobs[0].draft.pieces


def _batches(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Rows that will stop at about the same step. The minimum length is set for a whole batch."""
    groups: dict[int | None, list[_Row]] = {}
    for row in sorted(rows, key=lambda row: (row.jobs[0].draft.ended, len(row.forced), len(row.source))):
        groups.setdefault(len(row.forced) if _must_write(row) else None, []).append(row)
    for group in groups.values():
        for start in range(0, len(group), BATCH_SIZE):
            yield group[start : start + BATCH_SIZE]
