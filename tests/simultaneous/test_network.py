"""The runtime for causal models against the torch model that it stands in for, on random weights."""

import itertools
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file

from mtkit.errors import DataError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.runtimes.interface import RuntimeSpec
from mtkit.inference.runtimes.numpy.runtime import NumpyRuntime
from mtkit.inference.runtimes.numpy.transformer import CausalTransformer, TokenBatch
from mtkit.models.config import Settings
from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.tokens import BOS, EOS, Prompt
from mtkit.simultaneous.cached import CachedEngine
from mtkit.simultaneous.drafts import Draft, History, WordBoundaries

torch = pytest.importorskip("torch")

VOCABULARY = ["<unk>", "<s>", "</s>", "<pad>", "<sep>", "▁a", "▁b", "c"]
SMALL = Settings(encoder_layers=2, decoder_layers=2, width=24, feed_forward=16, heads=3, dropout=0, simultaneous=True)
SOURCES = [["▁a", "c"], ["▁b"], ["▁b", "▁a", "c", "c", "▁a"]]


class Oracle:
    def __init__(self, folder, **changes):
        from mtkit.models.networks.transformer import Transformer

        settings = replace(SMALL, **changes)
        self.model = Transformer(settings, len(VOCABULARY), 1, torch.float32).requires_grad_(False)
        for weight in self.model.parameters():
            weight += 0.3 * torch.randn_like(weight)
        save_file({name: weight.numpy() for name, weight in self.model.state_dict().items()}, folder / WEIGHTS_FILE)
        self.files = folder / WEIGHTS_FILE, settings, VOCABULARY

    def generate(self, sources, options, threads=None):
        file, settings, vocabulary = self.files
        spec = RuntimeSpec(
            file.parent, settings, SimpleNamespace(vocabulary=vocabulary), RuntimeOptions(threads=threads)
        )
        return NumpyRuntime(spec).generate([Prompt(tuple(source)) for source in sources], options)

    def logits(self, source, target, seen=None):
        """For each target id and the end. `seen` is how many source ids each of them may see."""
        from mtkit.models.networks.packing import PackedBatch

        self.seen, self.model.wait_k = seen, self if seen else None
        batch = PackedBatch.build(
            np.array(source + target), np.array([[len(source), len(target)]]), torch.device("cpu")
        )
        return self.model(batch)[: len(target) + 1] @ self.model.embeddings.T

    def visible(self, grid):
        length = grid.shape[-1]
        return np.arange(length) < np.resize(self.seen, length)[None, :, None]

    def log_probability(self, source, pieces, finished=True):
        source, target = ([VOCABULARY.index(piece) for piece in side] for side in (source, pieces))
        logits = self.logits(source, target)
        logits[:, [0, 1, 3, 4]] = logits[0, EOS] = -torch.inf
        return sum(logits.log_softmax(1)[place].item() for place in enumerate(target + [EOS] * finished))


@pytest.mark.parametrize(
    "changes", [{}, {"norm": "post", "activation": "gelu"}, {"positions": "sinusoidal", "adapter_width": 4}], ids=str
)
def test_step_by_step_equals_torch(tmp_path, changes):
    oracle, random = Oracle(tmp_path, **changes), np.random.default_rng(0)
    source, target = random.integers(5, 8, 70).tolist(), random.integers(5, 8, 80).tolist()
    seen = np.sort(random.integers(1, 72, 81)).tolist()
    network, read, rows = CausalTransformer(*oracle.files), 0, []
    sources, targets = network.source_cache(2), network.target_cache(1)
    for position, (last, count) in enumerate(zip([BOS, *target], seen, strict=True)):
        if count > read:
            network.encode(TokenBatch.of([[*source, EOS][read:count]], [1], [read]), sources)
        tokens, read = TokenBatch.of([[last]], [0], [position]), count
        rows.append(network.logits(network.decode(tokens, targets, sources, np.array([1]), np.array([count]))))
    expected = oracle.logits(source, target, seen).log_softmax(1)
    assert torch.allclose(torch.from_numpy(np.vstack(rows)).log_softmax(1), expected, atol=1e-3)


class Joined:
    def decode(self, outputs, side):
        return ["".join(pieces).replace("▁", " ").strip() for pieces in outputs]


def test_a_history_and_a_retokenised_word_reach_the_network_as_in_training(tmp_path):
    oracle, word_boundaries, logits = Oracle(tmp_path), WordBoundaries(Joined(), "word"), []
    network = CausalTransformer(*oracle.files)
    network.logits = lambda states: logits.append(CausalTransformer.logits(network, states)) or logits[-1]
    session = CachedEngine(network, word_boundaries).open([[History(("▁a", "c", "<sep>"), ("▁b", "<sep>"))]])
    for source in ("▁a", "c", "c"), ("▁a", "▁b"):
        session.fill([Draft(0, 0, source, False, [], wanted=1, limit=1, word_boundaries=word_boundaries, start=0)])
    expected = oracle.logits([5, 7, 4, 5, 6], [6, 4], seen=[3, 3, 5])[-1]
    assert logits[-1][0] == pytest.approx(expected.numpy(), abs=1e-3)


@pytest.mark.parametrize("penalty", [0, 1])
def test_a_wide_beam_finds_the_best_of_all_outputs(tmp_path, penalty):
    oracle = Oracle(tmp_path)
    options = SearchOptions(beam=60, nbest=5, length_penalty=penalty, max_length=3)
    every = [pieces for size in (1, 2, 3) for pieces in itertools.product(VOCABULARY[5:], repeat=size)]
    for source, outputs in zip(SOURCES, oracle.generate(SOURCES, options), strict=True):
        totals = {pieces: oracle.log_probability(source, pieces, len(pieces) < 3) for pieces in every}
        best = sorted(every, key=lambda pieces: -totals[pieces] / min(3, len(pieces) + 1) ** penalty)[:5]
        assert [tuple(output.pieces) for output in outputs] == best
        assert [output.log_probability for output in outputs] == pytest.approx([totals[one] for one in best], abs=1e-3)
        assert [output.finished for output in outputs] == [len(pieces) < 3 for pieces in best]


def test_samples_follow_the_model_and_depend_on_seed_and_line_alone(tmp_path):
    oracle = Oracle(tmp_path)

    def run(line=1, max_length=6, sources=SOURCES * 4, threads=None, **changes):
        options = SearchOptions(max_length=max_length, **{"sample": True} | changes)
        return oracle.generate(sources, options.reseeded(line), threads)

    assert run(threads=1, batch_size=2) == run(threads=3, batch_size=2)
    assert run(line=2) != run() != run(seed=2)
    assert [found[0].pieces for found in run(top_k=1)] == [found[0].pieces for found in run(sample=False, beam=1)]
    drawn = Counter(output.pieces[0] for output in run(max_length=1, sources=SOURCES[:1], nbest=4000, temperature=2)[0])
    probs = np.exp([oracle.log_probability(SOURCES[0], [piece], False) / 2 for piece in VOCABULARY[5:]])
    assert [drawn[piece] / 4000 for piece in VOCABULARY[5:]] == pytest.approx(probs / probs.sum(), abs=0.03)


def test_damaged_weights_are_named(tmp_path):
    files = Oracle(tmp_path).files
    files[0].write_bytes(files[0].read_bytes()[:999])
    with pytest.raises(DataError, match="cannot load"):
        CausalTransformer(*files)
