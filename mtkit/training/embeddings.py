"""Initial embeddings: pretrained word vectors, and random rows for the new subwords of a transfer."""

from typing import TYPE_CHECKING

import numpy as np

from mtkit.errors import UsageError
from mtkit.text.preprocessor import Preprocessor
from mtkit.training.job import Job

if TYPE_CHECKING:
    from torch import nn


def fitted(vectors: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the rows that have a vector, and those vectors: centred, of this width and of length 1."""
    rows = np.flatnonzero(np.isfinite(vectors).all(1))
    found = vectors[rows].astype(np.float64)
    if len(rows) > 1:  # word2vec's vectors share a large mean, which carries no information
        found -= found.mean(0)
    if found.shape[1] > width:
        found = found @ np.linalg.eigh(found.T @ found).eigenvectors[:, ::-1][:, :width]
    found /= np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)
    return rows, np.pad(found, ((0, 0), (0, width - found.shape[1]))).astype(np.float32)


def check(job: Job) -> None:
    if job.settings.freeze_embeddings and job.embeddings is None and not job.parent:
        raise UsageError("freeze_embeddings needs vectors to keep; add --embeddings FILE, or drop the setting")


def initialise(model: "nn.Module", job: Job) -> None:
    """Set those rows of the model's `embeddings` that are new or have a word vector, at the mean norm of the table.

    Frozen rows are stored in `model.frozen_rows`, for the optimizer. Without vectors, all of a parent's are frozen.
    """
    import torch

    check(job)
    table = model.get_parameter("embeddings").data
    norm = float(np.linalg.norm(table.numpy(), axis=1).mean())
    # An inherited row belongs to an unrelated subword, which takes longer to unlearn than noise does.
    if not job.settings.freeze_embeddings and (new := _new_rows(job)):
        noise = np.random.default_rng([job.seed, 8]).normal(size=(len(new), table.shape[1])).astype(np.float32)
        table[new] = torch.nn.functional.normalize(torch.from_numpy(noise)) * norm
    rows = np.arange(len(table))
    if job.embeddings is not None:
        rows, vectors = fitted(job.embeddings, table.shape[1])
        table[rows] = torch.from_numpy(vectors) * norm
    if job.settings.freeze_embeddings:
        model.register_buffer("frozen_rows", torch.from_numpy(rows))


def _new_rows(job: Job) -> list[int]:
    """The rows whose subword is not the parent's."""
    if not job.parent:
        return []
    inherited = Preprocessor.load(job.parent.preprocessing).vocabulary
    return [row for row, piece in enumerate(job.tokenizer.vocabulary) if piece != inherited[row]]
