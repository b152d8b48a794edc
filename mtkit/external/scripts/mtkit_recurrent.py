"""An OpenNMT-py recurrent checkpoint as the arrays that mtkit's decoder reads."""

from __future__ import annotations

import re
import sys
from pathlib import Path

import numpy as np
import torch

_TABLE = "{}.embeddings.make_embedding.emb_luts.0.weight"
_ATTENTION = {"decoder.attn.linear_in.weight": "query.weight", "decoder.attn.linear_out.weight": "combine.weight"}
# With input feeding, the decoder is a list of cells, and the layer's number comes first.
_LAYER = re.compile(r"(\w+)\.rnn\.(?:layers\.(\d+)\.)?(weight|bias)_(ih|hh)(?:_l(\d+))?(_reverse)?")


def export(weights: str, folder: str) -> None:
    checkpoint = torch.load(weights, map_location="cpu")
    model, generator, pieces = checkpoint["model"], checkpoint["generator"], checkpoint["vocab"]["tgt"]
    order = [*map(pieces.index, ("<unk>", "<s>", "</s>", "<blank>")), *range(4, len(pieces))]
    table = model.pop(_TABLE.format("encoder")).float()
    del model[_TABLE.format("decoder")]  # the same
    arrays = {
        "embeddings": table[order] / table.shape[1] ** 0.5,  # mtkit scales them up, and OpenNMT-py does not
        "output_embeddings": generator["weight"][order],
        "output_embeddings_bias": generator["bias"][order],
    }
    arrays.update((_renamed(name), weight) for name, weight in model.items())
    Path(folder).mkdir(exist_ok=True)
    np.savez(Path(folder, "weights.npz"), **{name: array.float().numpy() for name, array in arrays.items()})


def _renamed(name: str) -> str:
    if name in _ATTENTION:
        return _ATTENTION[name]
    match = _LAYER.fullmatch(name)
    if not match:
        sys.exit(f"error: mtkit cannot run a recurrent model with {name}; drop the --backend-arg that adds it")
    side, cell, kind, source, layer, backwards = match.groups()
    return f"{side}.{cell or layer}.{int(bool(backwards))}.{'input' if source == 'ih' else 'state'}_{kind}"
