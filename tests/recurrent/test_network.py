"""The torch network against torch's stock layers, and the NumPy network against the torch one."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mtkit.errors import DataError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.runtimes.interface import RuntimeSpec
from mtkit.inference.runtimes.numpy.arrays import NumpyArrays
from mtkit.inference.runtimes.numpy.runtime import NumpyRuntime
from mtkit.inference.runtimes.search import search
from mtkit.models.config import Settings
from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.tokens import BOS, EOS, Prompt
from mtkit.training.dataset import flatten

pytest.importorskip("torch")

import torch

from mtkit.models.networks.packing import PackedBatch
from mtkit.models.networks.recurrent import Layer, Recurrent
from mtkit.training import checkpoint

VOCABULARY = ["<unk>", "<s>", "</s>", "<pad>", *"abcdefghijklmnopqrst"]
VARIANTS = [
    {},
    {"attention": False, "encoder_layers": 3, "embedding_width": 6},
    {"bidirectional_encoder": False, "decoder_layers": 3, "language_embeddings": True},
    {"input_feeding": True, "embedding_width": 20, "language_embeddings": True},
]


def saved(path, architecture, **changes):
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "width": 12, "dropout": 0.0}
    settings = Settings(architecture=architecture, **sizes | changes)
    model = Recurrent(settings, len(VOCABULARY), 1, torch.float32)
    weights = {name: weight.data.add_(0.2 * torch.randn_like(weight)) for name, weight in model.named_parameters()}
    checkpoint.save(path / WEIGHTS_FILE, weights)
    return model, settings


def open_runtime(path, settings):
    return NumpyRuntime(RuntimeSpec(path, settings, SimpleNamespace(vocabulary=VOCABULARY), RuntimeOptions()))


def log_probabilities(model, pairs):
    """Of each label, among what may be written."""
    batch = PackedBatch.build(*flatten(pairs), torch.device("cpu"))
    logits = (model(batch) @ model.embeddings.T).detach()[: batch.target.count]
    logits[:, [0, 1, 3]] = -torch.inf
    logits[batch.target.positions[: len(logits)] == 0, EOS] = -torch.inf
    logs = logits.log_softmax(1).gather(1, batch.labels[: len(logits), None])
    return logs.split([len(target) + 1 for _, target in pairs])


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_padding_is_skipped_as_in_packed_sequences(kind):
    torch.manual_seed(0)
    ours, stock = Layer(kind == "LSTM", 5, 8, 2), getattr(torch.nn, kind)(5, 4, bidirectional=True)
    for own, theirs in zip(ours.parameters(), stock.parameters(), strict=True):
        own.data.copy_(theirs)
    x, lengths = torch.randn(9, 4, 5), torch.tensor([9, 1, 4, 7])
    real = torch.arange(9)[:, None] < lengths
    outputs, state = ours.encode(x, real)
    packed, ends = stock(torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
    ends = [torch.cat(list(end), 1) for end in (ends if kind == "LSTM" else [ends])]
    results = [outputs[real], *state], [torch.nn.utils.rnn.pad_packed_sequence(packed)[0][real], *ends]
    torch.testing.assert_close(*results)
    for parts in results:
        sum(part.square().sum() for part in parts).backward()
    torch.testing.assert_close(*([weight.grad for weight in layer.parameters()] for layer in (ours, stock)))


@pytest.mark.parametrize("architecture", ["lstm", "gru"])
@pytest.mark.parametrize("changes", VARIANTS)
@pytest.mark.parametrize("options", [SearchOptions(beam=3, nbest=3), SearchOptions(sample=True, nbest=2)])
def test_search_scores_are_the_torch_models(architecture, changes, options, tmp_path):
    model, settings = saved(tmp_path, architecture, **changes)
    random = np.random.default_rng(0)
    sources = [random.integers(4, len(VOCABULARY), length).tolist() for length in (1, 7, 3, 12, 3)]
    prompts = [Prompt(tuple(VOCABULARY[number] for number in source)) for source in sources]
    found = open_runtime(tmp_path, settings).generate(prompts, replace(options, max_length=15))
    for source, outputs in zip(sources, found, strict=True):
        assert len(outputs) == options.nbest
        logs = log_probabilities(model, [(source, list(map(VOCABULARY.index, one.pieces))) for one in outputs])
        for one, own in zip(outputs, logs, strict=True):
            assert one.log_probability == pytest.approx(float(own[: one.length].sum()), rel=1e-3)


def test_weights_that_do_not_fit_are_refused(tmp_path):
    _, settings = saved(tmp_path, "lstm", attention=False)
    for wrong in {"attention": True}, {"architecture": "gru"}, {"encoder_layers": 3}:
        with pytest.raises(DataError, match="cannot load"):
            open_runtime(tmp_path, replace(settings, **wrong))


def test_the_beam_waits_for_a_sure_model_to_end():
    class Alphabet:
        """All but sure of the alphabet; its second choice is always to end."""

        def reorder(self, rows, sentences):
            pass

        def step(self, ids):
            logits = np.zeros((len(ids), len(VOCABULARY)), np.float32)
            logits[:, EOS] = 5
            logits[np.arange(len(ids)), np.where(ids == BOS, 4, np.where(ids == 23, EOS, ids + 1))] = 15
            return logits

    (paths,) = search(Alphabet(), 1, SearchOptions(beam=4, max_length=30), NumpyArrays())
    assert max(paths, key=lambda path: path.log_probability).ids == [*range(4, len(VOCABULARY)), EOS]
