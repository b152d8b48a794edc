"""Pretrained vectors as a model's first embeddings."""

from typing import TYPE_CHECKING

import numpy as np

from mtkit.errors import UsageError
from mtkit.training.job import Job

if TYPE_CHECKING:
    from torch import nn


def fitted(vectors: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the rows that hold a vector, and those vectors: centred, of this width and of length 1."""
    rows = np.flatnonzero(np.isfinite(vectors).all(1))
    found = vectors[rows].astype(np.float64)
    if len(rows) > 1:  # word2vec's vectors all lean one way, which tells no word from another
        found -= found.mean(0)
    if found.shape[1] > width:
        found = found @ np.linalg.eigh(found.T @ found).eigenvectors[:, ::-1][:, :width]
    found /= np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)
    return rows, np.pad(found, ((0, 0), (0, width - found.shape[1]))).astype(np.float32)


def check(job: Job) -> None:
    if job.settings.freeze_embeddings and job.embeddings is None and not job.parent:
        raise UsageError("freeze_embeddings needs vectors to keep; add --embeddings FILE, or drop the setting")


def place(model: "nn.Module", job: Job) -> None:
    """Put the job's vectors into the model's `embeddings`, as long as the rows that were there; other rows stay.

    Frozen rows are left in `model.frozen_rows`, for the optimiser. Without vectors, they are all of a parent's.
    """
    import torch

    check(job)
    table = model.get_parameter("embeddings").data
    rows = np.arange(len(table))
    if job.embeddings is not None:
        rows, vectors = fitted(job.embeddings, table.shape[1])
        table[rows] = torch.from_numpy(vectors) * float(np.linalg.norm(table.numpy(), axis=1).mean())
    if job.settings.freeze_embeddings:
        model.register_buffer("frozen_rows", torch.from_numpy(rows))
