"""Forward and backward passes over packed rows, in one fixed shape, with no wait for the device."""

from collections.abc import Iterator

import torch
from torch import Tensor

from mtkit.models.networks.base import PairIds
from mtkit.models.networks.rows import RowBatch, Rows, pack_rows
from mtkit.models.networks.shapes import RowShape
from mtkit.models.networks.transformer import Layer, RunLayer, Transformer
from mtkit.training import graphs


class RowPasses:
    def __init__(self, model: Transformer, shape: RowShape, compile_layers: bool) -> None:
        """One encoder layer and one decoder layer are compiled, as all the others have the same code."""
        self._model, self._shape, self._device = model, shape, model.embeddings.device
        self._rows = Rows.empty(shape, self._device)
        self._scale = torch.zeros((), device=self._device)  # so that recording leaves the gradient alone
        run_layer = graphs.compiled(Layer.forward) if compile_layers else Layer.forward
        self._replay = graphs.recorded(lambda: self._run(self._rows, run_layer), self._device)

    def losses(self, pairs: PairIds, scale: float | Tensor, shard: int, shards: int) -> Iterator[Tensor]:
        """Accumulate the gradient of one shard of the rows, as `forward_backward` does; yield each pass's loss."""
        shape = self._shape.widened(pairs[1])
        rows = pack_rows(*pairs, shape, self._model.wait_k).take(slice(shard, None, shards))
        self._scale.fill_(scale)
        for start in range(0, rows.shape.rows, shape.rows):
            part = rows.take(slice(start, start + shape.rows)).padded_to(shape.rows)
            if shape == self._shape:
                self._upload(part, self._rows)
                yield self._replay().clone()
            else:  # batches with very long pairs are too rare to repay compiling
                yield self._run(self._upload(part, Rows.empty(shape, self._device)), Layer.forward)

    def _run(self, rows: Rows, run_layer: RunLayer) -> Tensor:
        batch = RowBatch(rows)
        return self._model.backward_from(self._model(batch, run_layer), batch, self._scale)

    def _upload(self, rows: Rows, into: Rows) -> Rows:
        """A copy from pinned memory does not wait for the GPU, so the host prepares batches ahead of it."""
        for array, buffer in zip(rows, into, strict=True):
            tensor = torch.from_numpy(array)
            buffer.copy_(tensor.pin_memory() if buffer.is_cuda else tensor, non_blocking=True)
        return into
