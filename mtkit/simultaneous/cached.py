"""Drafts from a model with a causal encoder. Encoder and decoder both have a KV cache."""

from collections.abc import Sequence

import numpy as np

from mtkit.inference.runtimes.numpy.transformer import CausalTransformer, TokenBatch
from mtkit.models.tokens import BOS, EOS
from mtkit.simultaneous.drafts import Draft, History, Pieces, WordBoundaries

_ANYWHERE, _AFTER_WORD, _NOT_EMPTY = range(3)  # rows of `logit_masks`


class CachedEngine:
    max_streams = 512

    def __init__(self, network: CausalTransformer, word_boundaries: WordBoundaries) -> None:
        self.network = network
        self.pieces: list[str | None] = list(network.vocabulary)
        self.pieces[EOS] = None
        # Masks added to the logits: anywhere, after a written word, and at the start of an output that cannot be empty.
        self.logit_masks = np.zeros((3, len(self.pieces)), np.float32)
        self.logit_masks[:, network.never_written] = self.logit_masks[_NOT_EMPTY, EOS] = -np.inf
        self.logit_masks[
            _AFTER_WORD, [piece is not None and not word_boundaries.can_follow_word(piece) for piece in self.pieces]
        ] = -np.inf

    def open(self, histories: Sequence[Sequence[History]]) -> "_Session":
        return _Session(self, histories)


class _Session:
    def __init__(self, engine: CachedEngine, histories: Sequence[Sequence[History]]) -> None:
        self._engine, self._network = engine, engine.network
        network = engine.network
        self._source_histories = [network.ids(streams[0].source) for streams in histories]
        self._target_prefixes = [[BOS, *network.ids(one.target)] for streams in histories for one in streams]
        self._source, self._target = (
            network.source_cache(len(histories)),
            network.target_cache(len(self._target_prefixes)),
        )
        self._encoded: list[list[int]] = [[] for _ in histories]
        self._encode(dict.fromkeys(range(len(histories)), ((), False)))
        # The target history sees the source history alone. Its last piece is the first draft's input.
        owners = np.repeat(np.arange(len(histories)), list(map(len, histories)))
        forced = TokenBatch.of([ids[:-1] for ids in self._target_prefixes], range(len(owners)), [0] * len(owners))
        if len(forced.ids):
            sentences = owners[forced.rows]
            network.decode(forced, self._target, self._source, sentences, self._visible(sentences))

    def fill(self, drafts: Sequence[Draft]) -> None:
        network, engine = self._network, self._engine
        self._encode({draft.sentence: (draft.source, draft.ended) for draft in drafts})
        sentences, streams, ids, positions, mask_rows = np.array(list(map(self._resume, drafts))).T.copy()
        visible = self._visible(sentences)
        while drafts:
            states = network.decode(TokenBatch(ids, streams, positions), self._target, self._source, sentences, visible)
            logits = network.logits(states)
            ids = logits.argmax(1)
            if len(banned := np.flatnonzero(engine.logit_masks[mask_rows, ids])):
                ids[banned] = (logits[banned] + engine.logit_masks[mask_rows[banned]]).argmax(1)
            chosen = enumerate(zip(drafts, ids.tolist(), strict=True))
            unfinished = [index for index, (draft, number) in chosen if not draft.add_piece(engine.pieces[number])]
            drafts, mask_rows = [drafts[index] for index in unfinished], np.zeros(len(unfinished), np.int64)
            sentences, streams, ids, positions, visible = np.stack(
                [sentences, streams, ids, positions + 1, visible]
            ).take(unfinished, axis=1)

    def _resume(self, draft: Draft) -> tuple[int, int, int, int, int]:
        """The last written piece is the next input: what follows it is chosen again, with more of the source."""
        prefix = self._target_prefixes[draft.stream]
        last = self._network.ids(draft.pieces[-1:]) or prefix
        if draft.pieces:
            mask_row = _AFTER_WORD
        elif draft.ended:
            mask_row = _NOT_EMPTY
        else:
            mask_row = _ANYWHERE
        return draft.sentence, draft.stream, last[-1], len(prefix) - 1 + len(draft.pieces), mask_row

    def _encode(self, sources: dict[int, tuple[Pieces, bool]]) -> None:
        runs, starts = [], []
        for sentence, (pieces, ended) in sources.items():
            ids = self._source_histories[sentence] + self._network.ids(pieces)
            if ended:
                ids.append(EOS)
            # A new word can change how the one before it is tokenised.
            start = min(len(old := self._encoded[sentence]), len(ids))
            while old[:start] != ids[:start]:
                start -= 1
            runs.append(ids[start:])
            starts.append(start)
            self._encoded[sentence] = ids
        if any(runs):
            self._network.encode(TokenBatch.of(runs, list(sources), starts), self._source)

    def _visible(self, sentences: np.ndarray) -> np.ndarray:
        return np.array(list(map(len, self._encoded)))[sentences]
