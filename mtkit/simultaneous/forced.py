"""Drafts from a CTranslate2 export. Its encoder looks both ways, so each draft starts from the source so far."""

import json
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import ctranslate2

from mtkit.backends.interface import Decoding
from mtkit.cache import library_path
from mtkit.errors import DataError, JobError
from mtkit.inference.runtimes.ctranslate2 import Frame
from mtkit.simultaneous.drafts import Draft, History, Pieces, Spelling
from mtkit.streams.parallel import cores

BATCH = 128


class _Job(NamedTuple):
    source: Pieces
    forced: Pieces
    draft: Draft


@dataclass
class _Row:
    """One search. It also serves jobs with more forced pieces, for as long as it happens to write the same."""

    source: Pieces
    forced: Pieces
    jobs: list[_Job]


class ForcedEngine:
    room = 12_000

    def __init__(self, export: Path, frame: Frame, spelling: Spelling, decoding: Decoding, alone: bool) -> None:
        """With `alone`, one sentence comes at a time, and has all the threads."""
        self._export, self._spelling = export, spelling
        threads = decoding.threads or cores()
        side_by_side = 1 if alone else threads
        try:
            files = {file.name: file.read_bytes() for file in export.glob("*.json")}
            config = json.loads(files["config.json"])
            self._end = config["eos_token"]
            # The end token must wait for the end of the source, so CTranslate2 may not add it.
            self.frame = frame._replace(after=frame.after + (self._end,) * bool(config.get("add_source_eos")))
            files["config.json"] = json.dumps(config | {"add_source_eos": False}).encode()
            self._vocabulary = files.get("target_vocabulary.json") or files["shared_vocabulary.json"]
            with (export / "model.bin").open("rb") as weights:
                self._model = ctranslate2.Translator(
                    library_path(export),
                    decoding.device,
                    compute_type=decoding.precision,
                    inter_threads=side_by_side,
                    # Threads that share a product add in another order, which only integers forgive.
                    intra_threads=threads // side_by_side if decoding.precision == "int8" else 1,
                    files={**files, "model.bin": weights},
                )
        except (OSError, RuntimeError, ValueError, KeyError) as error:
            raise DataError(f"cannot load {export} ({error}); copy or make the model again") from None
        self._threads = ThreadPoolExecutor(side_by_side)

    def open(self, histories: Sequence[Sequence[History]]) -> "_Session":
        return _Session(self, [history for streams in histories for history in streams])

    def run(self, jobs: list[_Job]) -> None:
        while jobs:
            jobs, stuck = self._search(_shared(jobs))
            # CTranslate2 cannot ban pieces for one step alone, so that step gets a search of its own.
            jobs += self._search([_Row(job.source, job.forced, [job]) for job in stuck], opening=True)[0]

    @cached_property
    def _lengthening(self) -> list[list[str]]:
        pieces = json.loads(self._vocabulary)
        return [[piece] for piece in pieces if piece != self._end and not self._spelling.may_open(piece)]

    def _search(self, rows: list[_Row], opening: bool = False) -> tuple[list[_Job], list[_Job]]:
        """Return the jobs that need another search, and those that would have lengthened a written word."""
        found = list(self._threads.map(lambda batch: self._search_batch(batch, opening), _batches(rows)))
        return [job for again, _ in found for job in again], [job for _, stuck in found for job in stuck]

    def _search_batch(self, rows: list[_Row], opening: bool) -> tuple[list[_Job], list[_Job]]:
        again: list[_Job] = []
        stuck: list[_Job] = []

        def hear(step: Any) -> bool:
            row, position = rows[step.batch_id], step.step
            if position < len(row.forced):
                return False
            jobs, row.jobs, token = row.jobs, [], step.token
            for job in jobs:
                if position < len(job.forced):
                    job.draft.steps += 1
                    (row.jobs if token == job.forced[position] else again).append(job)
                elif job.draft.after_word and token != self._end and not self._spelling.may_open(token):
                    stuck.append(job)
                elif job.draft.take(None if token == self._end else token):
                    continue
                elif opening:
                    again.append(job._replace(forced=(*job.forced, token)))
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
                suppress_sequences=self._lengthening if opening else None,
                callback=hear,
            )
        except RuntimeError as error:
            raise JobError(f"decoding failed ({error}); try --device cpu") from None
        # CTranslate2's thread lets go of the callback late, and aborts if Python or the model is gone by then.
        released = Event()
        weakref.finalize(hear, released.set)
        del hear
        released.wait(timeout=1)
        return again, stuck


@dataclass
class _Session:
    engine: ForcedEngine
    histories: list[History]

    def fill(self, drafts: Sequence[Draft]) -> None:
        before, after, opening = self.engine.frame
        jobs = []
        for draft in drafts:
            history = self.histories[draft.stream]
            source = (*before, *history.source, *draft.source, *(after if draft.ended else ()))
            jobs.append(_Job(source, (*opening, *history.target, *draft.pieces), draft))
        self.engine.run(jobs)


def _shared(jobs: list[_Job]) -> list[_Row]:
    """Under a longer wait, a sentence's output so far is often the start of that under a shorter one."""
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
    """Rows that will stop at about the same step. The least length is set for a whole batch."""
    groups: dict[int | None, list[_Row]] = {}
    for row in sorted(rows, key=lambda row: (row.jobs[0].draft.ended, len(row.forced), len(row.source))):
        groups.setdefault(len(row.forced) if _must_write(row) else None, []).append(row)
    for group in groups.values():
        for start in range(0, len(group), BATCH):
            yield group[start : start + BATCH]
