"""The fast operations, against plain torch and against CTranslate2."""

import itertools
from dataclasses import replace
from functools import partial

import ctranslate2
import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from mtkit.models.config import Settings
from mtkit.models.networks import ops, packing
from mtkit.models.networks.export import export
from mtkit.models.networks.packing import PackedBatch
from mtkit.models.networks.transformer import Transformer
from mtkit.models.networks.wait_k import MultiPathWaitK
from mtkit.training.dataset import flatten
from mtkit.training.learner import Learner
from mtkit.training.optimizer import Optimizer
from mtkit.training.wrong_guesses import add_wrong_guesses

torch.set_num_threads(1)
CPU, WORDS = torch.device("cpu"), 50
BASE = Settings(encoder_layers=2, decoder_layers=2, width=16, feed_forward=24, heads=2, dropout=0.0)
VARIANTS = [
    BASE,
    replace(BASE, norm="post", activation="gelu"),
    replace(BASE, positions="sinusoidal"),
    replace(BASE, positions="sinusoidal", norm="post"),
    replace(BASE, adapter_width=4),
]


def sentences(count=14):
    draw = np.random.default_rng(0)
    return [tuple(draw.integers(4, WORDS, draw.integers(1, 12)).tolist() for _ in range(2)) for _ in range(count)]


def build(settings, dtype=torch.float32):
    model = Transformer(settings, WORDS, 1, dtype)
    optimizer = Optimizer(model, settings, dtype)
    optimizer.weights += 0.1 * torch.randn_like(optimizer.weights)  # so that the norms count too
    return model, optimizer, optimizer.adopt(model)


def plain_loss(model, pairs):
    batch = PackedBatch.build(*flatten(pairs), CPU)
    logits = model(batch)[: batch.target.count] @ model.embeddings.T
    return torch.nn.functional.cross_entropy(logits, batch.labels[: len(logits)], label_smoothing=0.1, reduction="sum")


@pytest.mark.parametrize("settings", VARIANTS)
def test_the_export_gives_the_same_log_probabilities(settings, tmp_path):
    model, optimizer, _ = build(settings)
    vocabulary = ["<unk>", "<s>", "</s>", "<pad>", *map(str, range(4, WORDS))]
    export(optimizer.named(optimizer.weights), settings, vocabulary, tmp_path / "export")
    sides = [[list(map(str, ids)) for ids in side] for side in zip(*sentences(), strict=True)]
    theirs = ctranslate2.Translator(str(tmp_path / "export"), intra_threads=1).score_batch(*sides)
    batch = PackedBatch.build(*flatten(sentences()), CPU)
    ours = (model(batch) @ model.embeddings.T).log_softmax(-1).gather(1, batch.labels[:, None])[: batch.target.count]
    assert ours.flatten().tolist() == pytest.approx([p for result in theirs for p in result.log_probs], abs=1e-4)


@pytest.mark.parametrize("settings", VARIANTS)
def test_a_packed_batch_has_the_gradient_of_its_sentences_under_plain_autograd(settings, monkeypatch):
    model, _, gradient = build(settings)
    model.forward_backward(*flatten(sentences()), 0.5)
    packed = gradient.clone()

    def gather(rows, index, inverse_index, rope_freqs):
        moved = rows[index]
        if rope_freqs is None:
            return moved
        rotated, values = moved.tensor_split([len(moved) // 3 * 2])
        rotated = torch.view_as_real(torch.view_as_complex(rotated.view(-1, *rope_freqs.shape, 2)) * rope_freqs)
        return torch.cat([rotated.view(-1, moved.shape[1]), values])

    monkeypatch.setattr(packing._Gather, "apply", gather)
    gradient.zero_()
    for pair in sentences():
        (0.5 * plain_loss(model, [pair])).backward()
    torch.testing.assert_close(packed, gradient, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("dtype", "scale"), [(torch.bfloat16, 1), (torch.float16, 64)])
def test_half_precision_points_the_same_way(dtype, scale):
    gradients = []
    for kind in (torch.float32, dtype):
        model, _, gradient = build(BASE, kind)
        model.forward_backward(*flatten(sentences()), scale / 100)
        gradients.append(gradient)
    assert (gradients[0] - gradients[1]).norm() < 0.15 * gradients[0].norm()


def test_replicas_and_accumulation_do_not_change_a_step():
    pairs, weights = sentences(), []
    whole, parts = [flatten(pairs)], [flatten(pairs[:2]), flatten(pairs[2:8]), flatten(pairs[8:])]
    for shares in (whole, parts):
        settings = replace(BASE, threads=len(shares), precision="fp32", device="cpu", weight_decay=0.1)
        with Learner(settings, partial(Transformer, settings, WORDS), 1, 4) as learner:
            before, _ = learner.forward_backward(shares, 1)
            learner.update(1, 0.01)
            assert learner.forward_backward(shares, 2)[0] < before
            weights.append(learner.optimizer.weights)
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_adam_is_torchs_adamw():
    settings = replace(BASE, optimizer="adam", weight_decay=0.1)
    (model, optimizer, gradient), (twin, reference, twin_gradient) = build(settings), build(settings)
    groups = [
        {"params": [p for p in twin.parameters() if p.dim() == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    adamw = torch.optim.AdamW(groups, 0.01, (0.9, 0.98))
    for step in (1, 2, 3):
        twin_gradient.copy_(gradient.normal_())
        optimizer.step.fill_(step), optimizer.learning_rate.fill_(0.01)
        optimizer.update([gradient])
        adamw.step()
    torch.testing.assert_close(optimizer.weights, reference.weights)
    assert torch.equal(model.embeddings, optimizer.named(optimizer.weights)["embeddings"])


def test_dropout_keeps_the_mean_and_depends_on_the_step_alone():
    ones, first, second = torch.ones(300, 128), ops.Dropout(0.25, 1), ops.Dropout(0.25, 1)
    first(torch.ones(1_500_000))
    first.reseed(7), second.reseed(7)
    masked = first(ones)
    assert torch.equal(masked, second(ones)) and not torch.equal(masked, first(ones))
    assert masked.mean() == pytest.approx(1, abs=0.02)
    assert (masked == 0).float().mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("longest", [10, 100])
def test_the_wait_of_a_sentence_does_not_depend_on_its_batch(longest):
    paths = MultiPathWaitK(["<unk>", "<s>", "</s>", "<pad>", "▁a", "<sep>"], "spm-bpe", 1.0, 1)
    pairs = flatten([([4] * 10, [4])] * 1000 + [([4] * longest, [4])])
    grid = PackedBatch.build(*pairs, CPU).grid
    paths.reseed(next(step for step in range(99) if not paths.has_guesses(grid, step)[0]))
    waits = paths.path(grid)[1][:-1, 0]
    assert waits.min() == 1 and np.mean(waits <= 10) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("step", range(3))
def test_wrong_guesses_are_whole_words_of_other_targets_and_come_with_k_1(step):
    vocabulary = ["<unk>", "<s>", "</s>", "<pad>", "<sep>", "ing", *(f"▁w{number}" for number in range(20))]
    paths, draw = MultiPathWaitK(vocabulary, "spm-bpe", 1.0, 1), np.random.default_rng(step)

    def sentence():
        """A word of history, and then words of which the even ones have a second subword."""
        words = draw.integers(6, 26, draw.integers(3, 12)).tolist()
        return [7, 4, *(piece for word in words for piece in ([word] if word % 2 else [word, 5]))]

    pairs = [(sentence(), sentence()) for _ in range(400)]
    ids, lengths = add_wrong_guesses(flatten(pairs), paths, step, [step])
    cells = [cell.tolist() for cell in np.split(ids, lengths.cumsum()[:-1])]
    assert cells[::2] == [source for source, _ in pairs]
    changed = np.array([new != old for new, (_, old) in zip(cells[1::2], pairs, strict=True)])
    assert 0.05 < changed.mean() < 0.35
    for new, (_, old) in zip(cells[1::2], pairs, strict=True):
        assert new[:2] == old[:2] and new[-1] == old[-1] and new.count(4) == 1
        assert all((second == 5) == (first % 2 == 0) for first, second in itertools.pairwise(new[2:]))
        remaining = iter(new)
        assert all(piece in remaining for piece in old)
    paths.reseed(step)
    assert (paths.path(PackedBatch.build(ids, lengths, CPU).grid)[1][changed, 2] == 1).all()


def test_wait_k_paths_follow_whole_words_and_hide_what_is_unread():
    vocabulary = ["<unk>", "<s>", "</s>", "<pad>", "▁a", "b", "<sep>", "<bt>"]
    paths, seen = MultiPathWaitK(vocabulary, "spm-bpe", 1.0, 1), set()
    # After one word of history, the source has the words "ab a a", and the target "a ab".
    pair = flatten([([4, 6, 4, 5, 4, 4], [4, 6, 4, 4, 5])])
    for step in range(30):
        paths.reseed(step)
        seen.add(tuple(paths.visible(PackedBatch.build(*pair, CPU).grid)[0, :6].sum(1)))
    assert seen == {(2, 2, 4, 5, 5, 7), (2, 2, 5, 7, 7, 7), (2, 2, 7, 7, 7, 7)}
    model = Transformer(replace(BASE, simultaneous=True), len(vocabulary), 1, torch.float32)
    model.wait_k = paths
    paths.visible = lambda grid: np.tile(np.arange(grid.shape[2]) < 2, (1, grid.shape[2], 1))
    one, other = (model(PackedBatch.build(*flatten([([4, 5, last], [4, 4])]), CPU))[:3] for last in (4, 5))
    assert torch.equal(one, other)
