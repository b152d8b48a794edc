"""Packed rows, the form in which a GPU trains. All of this runs on a CPU; tests/gpu repeats the jobs on a GPU."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from mtkit.errors import JobError
from mtkit.models.config import Settings
from mtkit.models.networks.shapes import RowShape
from mtkit.models.networks.transformer import Layer, Transformer
from mtkit.models.networks.wait_k import MultiPathWaitK
from mtkit.recipes.training import train
from mtkit.training import graphs
from mtkit.training.dataset import flatten
from mtkit.training.learner import Learner
from mtkit.training.optimizer import INITIAL_LOSS_SCALE, Optimizer
from mtkit.training.row_passes import RowPasses
from mtkit.training.row_planning import plan_rows

WORDS, SHAPE = 50, RowShape(4, 24, 32)
VOCABULARY = ["<unk>", "<s>", "</s>", "<pad>", "<sep>", *(f"▁{n}" if n % 3 else f"{n}" for n in range(5, WORDS))]
BASE = Settings(encoder_layers=1, decoder_layers=2, width=16, feed_forward=24, heads=2, dropout=0.0, weight_decay=0.1)
BASE = replace(BASE, precision="fp32", device="cpu", threads=1)


def random_pairs(seed, count=14, longest=12):
    draw = np.random.default_rng(seed)
    return flatten([[draw.integers(5, WORDS, draw.integers(1, longest)) for _ in range(2)] for _ in range(count)])


def build(settings, seed, dtype):
    model = Transformer(settings, WORDS, seed, dtype)
    if settings.simultaneous:
        model.wait_k = MultiPathWaitK(VOCABULARY, "spm-bpe", 1.0, seed)
    return model


def weights_after_steps(settings, shape, compile_rows=False):
    with Learner(settings, partial(build, settings), 1, 1, shape, compile_rows) as learner:
        losses = []
        for step, longest in enumerate((12, 40, 6), 1):  # the second batch does not fit the shape
            losses.append(float(learner.forward_backward([random_pairs(step, longest=longest)], step)[0]))
            learner.update(step, 0.01 * step)
        return learner.optimizer.weights, losses


def assert_same_training(one, other):
    assert one[1] == pytest.approx(other[1], rel=1e-4)
    # Adam magnifies the rounding errors of gradients that are nearly zero.
    assert ((one[0] - other[0]).abs() > 1e-3).float().mean() < 0.005


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"positions": "sinusoidal", "norm": "post", "optimizer": "adam", "clip_norm": 0.1},
        {"language_embeddings": True, "adapter_width": 4},
        {"simultaneous": True},
    ],
    ids=str,
)
def test_rows_train_the_same_weights_as_batches_by_length(changes):
    settings = replace(BASE, **changes)
    assert_same_training(weights_after_steps(settings, SHAPE), weights_after_steps(settings, None))


@pytest.mark.parametrize("seed", range(5))
def test_every_pair_is_planned_once_and_rows_are_nearly_full(seed):
    draw = np.random.default_rng(seed)
    sources = draw.gamma(3, 9, 5000).astype(int) + 1
    lengths = np.stack([sources, sources * draw.uniform(0.5, 1.1, 5000) + 1], axis=1).astype(int)
    lengths[:4] = [[250, 3], [3, 250], [900, 900], [0, 0]]
    shape = RowShape.fitted(lengths, 4096)
    plan = plan_rows(lengths, shape)
    assert sorted(np.concatenate(plan)) == list(range(len(lengths)))
    usual = [batch for batch in plan[:-1] if shape.fits(lengths[batch]).all()]
    assert len(usual) >= len(plan) - 6
    filled = np.mean([(lengths[batch] + 1).sum(axis=0) for batch in usual], axis=0) / shape.rows / shape[1:]
    assert (filled > 0.9).all()
    passes = RowPasses(build(BASE, 1, torch.float32), shape, compile_layers=False)
    ids = np.full(lengths[usual[0]].sum(), 5)
    assert len(list(passes.losses((ids, lengths[usual[0]]), 1.0, 0, 1))) == 1


def test_a_recording_of_the_operations_trains_as_the_code_does(monkeypatch):
    """Like a CUDA graph, a trace repeats the operations with the Python values that they had when it was made."""
    settings = replace(BASE, clip_norm=0.5)
    expected = weights_after_steps(settings, SHAPE)
    monkeypatch.setattr(graphs, "recorded", lambda function, device: torch.no_grad()(make_fx(function)()))
    assert_same_training(weights_after_steps(settings, SHAPE), expected)


@pytest.mark.parametrize(("dtype", "optimizer"), [(torch.bfloat16, "muon"), (torch.float16, "adam")])
def test_a_step_reads_nothing_on_the_host(dtype, optimizer):
    """Tensors on the meta device take the code of a GPU. They have no values, so reading one is an error."""
    settings = replace(BASE, dropout=0.1, attention_dropout=0.1, clip_norm=1.0, optimizer=optimizer)
    model = build(settings, 1, dtype).to("meta")
    updates = Optimizer(model, settings, dtype)
    gradient = updates.adopt(model)
    losses = list(RowPasses(model, SHAPE, compile_layers=False).losses(random_pairs(0), updates.learning_rate, 0, 1))
    updates.prepare([gradient])
    updates.update([gradient])
    assert losses and all(loss.is_meta for loss in losses)


def test_layers_and_update_rules_compile_whole(monkeypatch):
    """The tracing of torch.compile, without its slow generation of code. A graph break is an error here."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager", fullgraph=True))
    torch.compiler.reset()
    settings = replace(BASE, feed_forward=BASE.width)
    assert_same_training(weights_after_steps(settings, SHAPE, True), weights_after_steps(settings, SHAPE))


def test_training_goes_on_without_a_compiler(monkeypatch, caplog):
    def missing_compiler(graph, inputs):
        raise FileNotFoundError("cc")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=missing_compiler))
    assert_same_training(weights_after_steps(BASE, SHAPE, True), weights_after_steps(BASE, SHAPE))
    assert "cannot compile" in caplog.text


@pytest.mark.parametrize("shape", [SHAPE, None])
def test_a_batch_that_does_not_fit_in_memory_is_split(shape, monkeypatch):
    expected, forward, refused = weights_after_steps(BASE, shape), Layer.forward, []

    def in_small_memory(layer, x, *others):
        if len(x) > limit:
            refused.append(len(x))
            torch.empty(1 << 50)
        return forward(layer, x, *others)

    limit = 128 if shape else 100
    monkeypatch.setattr(Layer, "forward", in_small_memory)
    monkeypatch.setattr(Transformer.forward, "__defaults__", (in_small_memory,))
    wide = shape and shape._replace(rows=16)
    assert_same_training(weights_after_steps(BASE, wide), expected)
    assert refused
    limit = 0
    with pytest.raises(JobError, match="out of memory"):
        weights_after_steps(BASE, wide)


def test_an_overflow_in_fp16_skips_the_update_and_halves_the_loss_scale():
    model = build(BASE, 1, torch.float16)
    optimizer = Optimizer(model, BASE, torch.float16)
    gradient = optimizer.adopt(model)

    def step(number, overflows):
        before = torch.cat([optimizer.weights, optimizer.momentum, optimizer.variance])
        gradient.normal_()[7] = torch.inf if overflows else 1
        optimizer.step.fill_(number), optimizer.learning_rate.fill_(0.01)
        optimizer.prepare([gradient])
        optimizer.update([gradient])
        changed = not torch.equal(before, torch.cat([optimizer.weights, optimizer.momentum, optimizer.variance]))
        return changed, float(optimizer.loss_scale) / INITIAL_LOSS_SCALE

    assert [step(1, False), step(2, True), step(2000, False)] == [(True, 1), (False, 0.5), (True, 1)]
    assert optimizer.weights.isfinite().all()


def test_batches_of_changing_shapes_avoid_the_attention_of_cudnn():
    model, allowed = build(BASE, 1, torch.float32), []
    model.decoder.register_forward_hook(lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled()))
    model.forward_backward(*random_pairs(1), 1.0)
    assert allowed == [False] and torch.backends.cuda.cudnn_sdp_enabled()


def test_a_job_on_rows_resumes_exactly(request_for):
    def stop(share, status):
        if status.startswith("step 20,"):
            raise KeyboardInterrupt

    settings = {"batching": "rows", "accumulate": 2, "validate_every": 15, "subword_dropout": 0.1}
    whole, stopped = (request_for(name, steps=30, settings=settings) for name in ("whole", "stopped"))
    train(whole)
    with pytest.raises(KeyboardInterrupt):
        train(stopped, stop)
    train(stopped)
    assert len({(request.output / "weights/model.safetensors").read_bytes() for request in (whole, stopped)}) == 1
    losses = [json.loads(line)["loss"] for line in (whole.output / "metrics.jsonl").read_text().splitlines()]
    assert losses[-1] < 0.7 * losses[0]
