"""The torch runtime on the CPU, against CTranslate2 and the NumPy runtime, with random weights."""

import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mtkit.errors import JobError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.runtimes import open_runtime
from mtkit.inference.runtimes.interface import RuntimeSpec
from mtkit.models.config import Settings
from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.tokens import EOS, Prompt

pytest.importorskip("torch")

import torch
from safetensors.torch import save_file
from torch.overrides import TorchFunctionMode

from mtkit.inference.runtimes.torch.arrays import TorchArrays
from mtkit.inference.runtimes.torch.runtime import TorchRuntime
from mtkit.inference.runtimes.torch.transformer import TransformerNetwork
from mtkit.models.networks.export import export
from mtkit.models.networks.recurrent import Recurrent
from mtkit.models.networks.transformer import Transformer

VOCABULARY = ["<unk>", "<s>", "</s>", "<pad>", "<2fr>", *(f"w{number}" for number in range(40))]
TOKENIZER = SimpleNamespace(vocabulary=VOCABULARY)
EXACT = RuntimeOptions(device="cpu", precision="float32", threads=1)
SMALL = Settings(encoder_layers=2, decoder_layers=3, width=16, feed_forward=24, heads=2)
SEARCHES = [
    SearchOptions(beam=1, max_length=20),
    SearchOptions(beam=4, nbest=4, max_length=21),
    SearchOptions(beam=2, nbest=2, patience=3, max_length=40),
    SearchOptions(beam=3, nbest=2, no_repeat_ngram=2, length_penalty=0.5, max_length=40),
]
_random = random.Random(0)
PROMPTS = [Prompt(("<2fr>", *_random.choices(VOCABULARY[5:], k=length))) for length in (1, 9, 3, 17, 3, 6, 2, 12)]


def random_weights(settings):
    model = (Recurrent if settings.recurrent else Transformer)(settings, len(VOCABULARY), 1, torch.float32)
    weights = {name: weight.data + 0.3 * torch.randn_like(weight) for name, weight in model.named_parameters()}
    weights["embeddings"] *= 0.3  # large tied embeddings make a model repeat its input
    last_bias = next(weight for name, weight in reversed(weights.items()) if name.endswith("norm.bias"))
    last_bias += 1.5 * weights["embeddings"][EOS]  # so that outputs end, at different steps
    return weights


def both_runtimes(settings, folder, weights=None, shortlist=None):
    """Ours, and the one that such a model has on a CPU."""
    weights = weights or random_weights(settings)
    if settings.recurrent or settings.simultaneous:
        save_file(weights, folder / WEIGHTS_FILE)
        oracle = open_runtime("numpy", RuntimeSpec(folder, settings, TOKENIZER, EXACT))
    else:
        export(weights, settings, VOCABULARY, folder / "export", "<2fr>" if settings.language_embeddings else None)
        oracle = open_runtime("ctranslate2", RuntimeSpec(folder / "export", settings, TOKENIZER, EXACT, shortlist))
    return TorchRuntime(weights, settings, TOKENIZER, EXACT, shortlist), oracle


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert [one._replace(log_probability=0) for one in ours] == [one._replace(log_probability=0) for one in theirs]
        assert [one.log_probability for one in ours] == pytest.approx([one.log_probability for one in theirs], abs=1e-3)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"positions": "sinusoidal", "norm": "post", "activation": "gelu", "decoder_layers": 2},
        {"language_embeddings": True, "positions": "sinusoidal"},
        {"adapter_width": 4},
    ],
)
def test_a_transformer_gives_what_ctranslate2_gives(changes, tmp_path):
    ours, theirs = both_runtimes(replace(SMALL, **changes), tmp_path)
    for options in SEARCHES:
        assert_same(found := ours.generate(PROMPTS, options), theirs.generate(PROMPTS, options))
    targets = [best.pieces for best, *_ in found]
    assert len(set(map(len, targets))) > 1  # so sentences were dropped from the batch on the way
    targets[0] = ["w1", "not in the vocabulary"]
    for own, other in zip(ours.score(PROMPTS, targets), theirs.score(PROMPTS, targets), strict=True):
        assert own == pytest.approx(other, abs=1e-4)
    if "adapter_width" not in changes:  # exported adapters count as layers, so another layer is read
        targets = [[piece for piece in target if piece in VOCABULARY[4:]] or ["w1"] for target in targets]
        for own, other in zip(ours.attention(PROMPTS, targets), theirs.attention(PROMPTS, targets), strict=True):
            np.testing.assert_allclose(own, other, atol=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {"simultaneous": True},
        {"architecture": "lstm", "input_feeding": True, "embedding_width": 20, "language_embeddings": True},
        {"architecture": "gru", "bidirectional_encoder": False},
        {"architecture": "lstm", "attention": False, "decoder_layers": 1},
    ],
)
def test_other_networks_give_what_numpy_gives(changes, tmp_path):
    ours, theirs = both_runtimes(replace(SMALL, **changes), tmp_path)
    for options in SEARCHES:
        assert_same(ours.generate(PROMPTS, options), theirs.generate(PROMPTS, options))


def test_the_recurrent_weights_of_opennmt_give_what_numpy_gives(tmp_path):
    settings = replace(SMALL, architecture="lstm", input_feeding=True)
    weights = {name: one for name, one in random_weights(settings).items() if not name.startswith(("norm", "proj"))}
    weights |= {"output_embeddings": torch.randn(45, 16), "output_embeddings_bias": torch.randn(45)}
    ours, theirs = both_runtimes(settings, tmp_path, weights)
    assert_same(ours.generate(PROMPTS, SEARCHES[1]), theirs.generate(PROMPTS, SEARCHES[1]))


def test_a_shortlist_is_read_as_ctranslate2_reads_it(tmp_path):
    (tmp_path / "list").write_text("\tw1 w2 w3\n" + "".join(f"w{n}\tw{n} w{n // 2}\n" for n in range(40)))
    ours, theirs = both_runtimes(SMALL, tmp_path, shortlist=tmp_path / "list")
    options = replace(SEARCHES[1], shortlist=True, batch_size=2)
    assert_same(found := ours.generate(PROMPTS, options), theirs.generate(PROMPTS, options))
    assert found != ours.generate(PROMPTS, replace(options, shortlist=False))


@pytest.fixture(scope="module")
def runtime():
    return TorchRuntime(random_weights(SMALL), SMALL, TOKENIZER, EXACT)


def test_samples_follow_the_seed_and_have_their_own_scores(runtime):
    options = SearchOptions(sample=True, nbest=3, max_length=30)
    found = runtime.generate(PROMPTS, options)
    assert found == runtime.generate(PROMPTS, options) != runtime.generate(PROMPTS, replace(options, seed=2))
    for prompt, outputs in zip(PROMPTS, found, strict=True):
        assert len(outputs) == 3
        for output, steps in zip(outputs, runtime.score([prompt] * 3, [one.pieces for one in outputs]), strict=True):
            # The search shares out the probability of <unk>, which it never writes.
            assert output.log_probability == pytest.approx(sum(steps[: output.length]), rel=0.02, abs=0.5)
    assert_same(
        runtime.generate(PROMPTS, replace(options, nbest=1, top_k=1)),
        runtime.generate(PROMPTS, SearchOptions(beam=1, max_length=30)),
    )


def test_draws_follow_the_temperature_and_top_k():
    scores = torch.tensor([0.1, 0.6, 0.3, 0.0]).log().expand(20_000, -1)
    arrays = TorchArrays(torch.device("cpu"), 1)
    cases = [({}, [0.1, 0.6, 0.3, 0]), ({"top_k": 2, "temperature": 0.5}, [0, 0.8, 0.2, 0])]
    for options, expected in [*cases, ({"temperature": 1e-99}, [0, 1, 0, 0])]:
        counts = Counter(arrays.draw(scores, SearchOptions(sample=True, **options)).tolist())
        assert [counts[column] / len(scores) for column in range(4)] == pytest.approx(expected, abs=0.02)


def test_top_k_by_blocks_is_exact():
    scores = torch.randn(50, 64 * 40, generator=torch.Generator().manual_seed(0))
    scores[0, :8] += 10  # all in one block
    torch.testing.assert_close(TorchArrays(scores.device).top_k(scores, 8), tuple(scores.topk(8)))


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_half_precision_gives_nearly_the_same_scores(runtime, precision):
    half = TorchRuntime(random_weights(SMALL), SMALL, TOKENIZER, replace(EXACT, precision=precision))
    targets = [best.pieces for (best,) in half.generate(PROMPTS, SearchOptions(max_length=8))]
    for own, exact in zip(half.score(PROMPTS, targets), runtime.score(PROMPTS, targets), strict=True):
        assert own == pytest.approx(exact, abs=0.2)


def test_a_beam_may_be_wider_than_the_vocabulary(runtime):
    (outputs,) = runtime.generate(PROMPTS[:1], SearchOptions(nbest=200, max_length=3))
    assert len({tuple(output.pieces) for output in outputs}) == 200


def test_batches_are_shared_among_devices_and_halved_when_memory_runs_out(runtime, monkeypatch):
    options, start, room = SEARCHES[1], TransformerNetwork.start, 2
    expected = runtime.generate(PROMPTS, options)

    def start_if_it_fits(network, sources, *others):
        if len(sources) > room:
            raise torch.cuda.OutOfMemoryError
        return start(network, sources, *others)

    monkeypatch.setattr(TransformerNetwork, "start", start_if_it_fits)
    two = TorchRuntime(random_weights(SMALL), SMALL, TOKENIZER, EXACT, parallel_batches=2)
    assert_same(two.generate(PROMPTS, replace(options, batch_size=5)), expected)
    room = 0
    with pytest.raises(JobError, match="no memory for one sentence"):
        two.generate(PROMPTS, options)


@pytest.mark.parametrize("options", [SEARCHES[2], SearchOptions(sample=True, nbest=2, max_length=40)])
def test_a_step_reads_nothing_from_the_device(runtime, options):
    """On a GPU, each of these operations would make the host wait."""
    steps, waits = [0], set()
    transfers = {"cpu", "item", "tolist", "nonzero", "__bool__", "__int__", "__index__", "__float__", "tensor"}

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            steps[0] += function.__name__ == "log_softmax"
            by_mask = function.__name__ == "__getitem__" and getattr(arguments[1], "dtype", None) == torch.bool
            if by_mask or function.__name__ in transfers:
                waits.add(steps[0])
            return function(*arguments, **keywords or {})

    with Watch():
        runtime.generate(PROMPTS, options)
    assert len(waits) > 2 and all(step % 2 == 0 for step in waits)


def test_the_given_weights_and_the_random_state_are_left_alone():
    weights = random_weights(SMALL)
    before = torch.get_rng_state()
    runtime = TorchRuntime(weights, SMALL, TOKENIZER, EXACT)
    found = runtime.generate(PROMPTS, SEARCHES[0])
    weights["embeddings"].zero_()
    assert runtime.generate(PROMPTS, SEARCHES[0]) == found and torch.equal(torch.get_rng_state(), before)
    with pytest.raises(ValueError, match="does not fit"):
        TorchRuntime(weights, replace(SMALL, decoder_layers=2), TOKENIZER, EXACT)
