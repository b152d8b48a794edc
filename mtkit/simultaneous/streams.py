"""Sentences read word by word, each under several policies, with the model's work done in batches."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mtkit.evaluation.latency import units
from mtkit.evaluation.policies import ALL, Policy, State
from mtkit.models.tokenizer import SOURCE
from mtkit.simultaneous.drafts import Draft, History, Pieces, Word
from mtkit.simultaneous.model import SimultaneousModel


class SourcePrefix(NamedTuple):
    """The part of a sentence that has been read so far. The model sees nothing else of it."""

    sentence: int
    text: str
    ended: bool


@dataclass
class Stream:
    """One sentence under one policy."""

    number: int
    policy: Policy
    state: State = field(default_factory=State)
    source: Pieces = ()
    pieces: list[str] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    delays: list[int] = field(default_factory=list)
    seconds: float = 0.0  # its share of the batches that it was in

    def commit(self, draft: Draft) -> None:
        """Write as much of a draft as the policy accepts."""
        state = self.state
        state.drafts.append(state.written + [unit for word in draft.words for unit in word.units])
        accepted = ALL if draft.ended else self.policy.accept(state)
        for word in draft.words:
            if len(state.written) + max(1, len(word.units)) > accepted:
                break
            self.words.append(word)
            self.pieces += draft.pieces[len(self.pieces) : word.end]
            self.delays += [len(state.source)] * len(word.units)
            state.written += word.units


class StreamBatch:
    def __init__(
        self,
        model: SimultaneousModel,
        policies: Sequence[Policy],
        histories: Sequence[Sequence[History]],
        live: bool = False,
    ) -> None:
        """`histories` has a row for each sentence and a column for each policy, and so has `streams`."""
        self._model, self._session, self._live = model, model.engine.open(histories), live
        self.streams = [
            [Stream(row * len(policies) + column, policy) for column, policy in enumerate(policies)]
            for row in range(len(histories))
        ]

    def read(self, prefixes: Sequence[SourcePrefix]) -> None:
        """Read one more word, or the end, of some sentences, and write the output that becomes final."""
        started = time.perf_counter()
        pending = {prefix: requests for prefix in prefixes if (requests := list(self._requests(prefix)))}
        sources = map(tuple, self._model.tokenizer.pieces([prefix.text for prefix in pending], SOURCE))
        work = [
            (stream, self._draft(prefix, source, stream, wanted))
            for (prefix, requests), source in zip(pending.items(), sources, strict=True)
            if source  # a word can vanish in preprocessing
            for stream, wanted in requests
        ]
        if not work:
            return
        self._session.fill([draft for _, draft in work])
        seconds_per_step = (time.perf_counter() - started) / max(1, sum(draft.steps for _, draft in work))
        for stream, draft in work:
            stream.commit(draft)
            stream.source, stream.seconds = draft.source, stream.seconds + seconds_per_step * draft.steps

    def _requests(self, prefix: SourcePrefix) -> Iterable[tuple[Stream, int]]:
        words = units(prefix.text, self._model.source_unit)
        for stream in self.streams[prefix.sentence]:
            stream.state.source = words
            wanted = ALL if prefix.ended else stream.policy.ask(stream.state)
            if wanted > 0 and len(stream.pieces) < self._model.max_output_length:
                yield stream, wanted

    def _draft(self, prefix: SourcePrefix, source: Pieces, stream: Stream, wanted: int) -> Draft:
        written, limit = len(stream.pieces), self._model.max_output_length
        if self._live or not prefix.ended:  # half a sentence, or one badly cut, often makes a model loop
            limit = min(limit, max(written, 2 * len(source)) + 32)
        return Draft(
            sentence=prefix.sentence,
            stream=stream.number,
            source=source,
            ended=prefix.ended,
            pieces=stream.pieces.copy(),
            wanted=wanted,
            limit=limit,
            word_boundaries=self._model.word_boundaries,
            start=written,
        )


def warm_up(model: SimultaneousModel) -> None:
    """The first search is slow, so it is run before any input arrives or any latency is measured."""
    StreamBatch(replace(model, max_output_length=2), [Policy()], [[History()]]).read([SourcePrefix(0, "a", True)])
