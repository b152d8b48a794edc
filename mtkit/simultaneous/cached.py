"""Drafts from a model with a causal encoder. Neither side computes a state twice."""

from collections.abc import Sequence

import numpy as np

from mtkit.inference.runtimes.numpy.transformer import CausalTransformer, Tokens
from mtkit.models.tokens import BOS, EOS
from mtkit.simultaneous.drafts import Draft, History, Pieces, Spelling


class CachedEngine:
    room = 512

    def __init__(self, network: CausalTransformer, spelling: Spelling) -> None:
        self.network = network
        self.pieces: list[str | None] = list(network.vocabulary)
        self.pieces[EOS] = None
        # Added to the logits: anywhere, after a written word, and at the start of an output that cannot be empty.
        self.bans = np.zeros((3, len(self.pieces)), np.float32)
        self.bans[:, network.never_written] = self.bans[2, EOS] = -np.inf
        self.bans[1, [piece is not None and not spelling.may_open(piece) for piece in self.pieces]] = -np.inf

    def open(self, histories: Sequence[Sequence[History]]) -> "_Session":
        return _Session(self, histories)


class _Session:
    def __init__(self, engine: CachedEngine, histories: Sequence[Sequence[History]]) -> None:
        self._engine, self._network = engine, engine.network
        network = engine.network
        self._source_histories = [network.ids(streams[0].source) for streams in histories]
        self._openings = [[BOS, *network.ids(one.target)] for streams in histories for one in streams]
        self._source, self._target = network.source_cache(len(histories)), network.target_cache(len(self._openings))
        self._encoded: list[list[int]] = [[] for _ in histories]
        self._encode(dict.fromkeys(range(len(histories)), ((), False)))
        # The target history sees the source history alone. Its last piece is the first draft's input.
        owners = np.repeat(np.arange(len(histories)), list(map(len, histories)))
        forced = Tokens.of([ids[:-1] for ids in self._openings], range(len(owners)), [0] * len(owners))
        if len(forced.ids):
            sentences = owners[forced.rows]
            network.decode(forced, self._target, self._source, sentences, self._visible(sentences))

    def fill(self, drafts: Sequence[Draft]) -> None:
        network, engine = self._network, self._engine
        self._encode({draft.sentence: (draft.source, draft.ended) for draft in drafts})
        sentences, streams, ids, positions, bans = np.array(list(map(self._resume, drafts))).T.copy()
        visible = self._visible(sentences)
        while drafts:
            states = network.decode(Tokens(ids, streams, positions), self._target, self._source, sentences, visible)
            logits = network.logits(states)
            ids = logits.argmax(1)
            if len(banned := np.flatnonzero(engine.bans[bans, ids])):
                ids[banned] = (logits[banned] + engine.bans[bans[banned]]).argmax(1)
            chosen = enumerate(zip(drafts, ids.tolist(), strict=True))
            going = [index for index, (draft, number) in chosen if not draft.take(engine.pieces[number])]
            drafts, bans = [drafts[index] for index in going], np.zeros(len(going), np.int64)
            sentences, streams, ids, positions, visible = np.stack(
                [sentences, streams, ids, positions + 1, visible]
            ).take(going, axis=1)

    def _resume(self, draft: Draft) -> tuple[int, int, int, int, int]:
        """The last written piece is the next input: what follows it is chosen again, with more of the source."""
        opening = self._openings[draft.stream]
        last = self._network.ids(draft.pieces[-1:]) or opening
        ban = 1 if draft.pieces else 2 if draft.ended else 0
        return draft.sentence, draft.stream, last[-1], len(opening) - 1 + len(draft.pieces), ban

    def _encode(self, sources: dict[int, tuple[Pieces, bool]]) -> None:
        runs, starts = [], []
        for sentence, (pieces, ended) in sources.items():
            ids = self._source_histories[sentence] + self._network.ids(pieces) + [EOS] * ended
            # A new word can change how the one before it is tokenised.
            start = min(len(old := self._encoded[sentence]), len(ids))
            while old[:start] != ids[:start]:
                start -= 1
            runs.append(ids[start:])
            starts.append(start)
            self._encoded[sentence] = ids
        if any(runs):
            self._network.encode(Tokens.of(runs, list(sources), starts), self._source)

    def _visible(self, sentences: np.ndarray) -> np.ndarray:
        return np.array(list(map(len, self._encoded)))[sentences]
