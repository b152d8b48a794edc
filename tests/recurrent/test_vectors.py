"""Pretrained vectors, and the optimiser's clipping and RMSprop."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from mtkit.models.config import Settings
from mtkit.text.preprocessor import Preprocessor
from mtkit.training.embeddings import fitted


@pytest.mark.parametrize("width", [4, 10, 16])
def test_fitting_keeps_the_angles_between_centred_vectors(width):
    random = np.random.default_rng(0)
    vectors = (random.normal(size=(30, 4)) @ random.normal(size=(4, 10)) + 5).astype(np.float32)  # 4 dimensions suffice
    vectors[::3] = np.nan
    rows, found = fitted(vectors, width)
    centred = vectors[rows] - vectors[rows].mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    assert rows.tolist() == [row for row in range(30) if row % 3] and found.shape == (20, width)
    np.testing.assert_allclose(found @ found.T, centred @ centred.T, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"freeze_embeddings": True, "architecture": "transformer", "batch_tokens": 1024, "threads": 2},
        {"freeze_embeddings": True, "optimizer": "rmsprop", "embedding_width": 12},
        {"freeze_embeddings": False},
    ],
)
def test_frozen_rows_stay_and_the_others_learn(fit, vector_file, settings, tmp_path):
    (vectors, file), model, tables = vector_file, tmp_path / "model", []
    for steps in 1, 5:
        fit(model, steps, settings | {"weight_decay": 0.5}, embeddings=[file])
        tables.append(load_file(model / "weights" / "model.safetensors")["embeddings"])
    pieces = Preprocessor.load(model / "preprocessing").vocabulary
    given = [row for row, piece in enumerate(pieces) if piece.removeprefix("▁") in vectors]
    kept = np.flatnonzero((tables[0] == tables[1]).all(1)).tolist()
    assert len(given) >= 8 and kept == (given if settings["freeze_embeddings"] else [])
    wanted = fitted(np.array([vectors[pieces[row].removeprefix("▁")] for row in given]), tables[0].shape[1])[1]
    assert np.abs((tables[0][given] * wanted).sum(1) - 1).max() < 0.1


@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_clipped_updates_in_shards_are_torchs_own(name):
    torch = pytest.importorskip("torch")
    from mtkit.training.optimizer import Optimizer

    torch.manual_seed(0)
    settings = Settings(optimizer=name, clip_norm=2.0, adam_beta2=0.999)
    ours = Optimizer(torch.nn.Linear(5, 3), settings, torch.float32)
    weights = ours.weights.clone().requires_grad_()
    stock = torch.optim.Adam([weights], 0.01) if name == "adam" else torch.optim.RMSprop([weights], 0.01, alpha=0.9)
    for step, size in enumerate([5, 0.1, 2], 1):
        gradients = list(size * torch.randn(2, 18))
        weights.grad = gradients[0] + gradients[1]
        torch.nn.utils.clip_grad_norm_(weights, 2.0)
        stock.step()
        ours.step.fill_(step), ours.learning_rate.fill_(0.01)
        ours.prepare(gradients)
        for shard in range(2):
            ours.update(gradients, shard)
    torch.testing.assert_close(ours.weights, weights.detach())
