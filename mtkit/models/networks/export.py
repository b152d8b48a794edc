"""Weights to a CTranslate2 model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from torch import Tensor

from mtkit.models.config import Settings
from mtkit.models.networks.transformer import sinusoids
from mtkit.models.positions import ROTARY_BASE

POSITIONS = 4096  # rows of the sinusoid table: well past the longest input or output


def export(
    weights: Mapping[str, Tensor], settings: Settings, vocabulary: Sequence[str], path: Path, tag: str | None = None
) -> None:
    """Write a float32 model into the new folder `path`. The embedding of `tag` is added to the decoder's."""
    arrays = {name: weight.cpu().numpy() for name, weight in weights.items()}
    stride = 2 if settings.adapter_width else 1  # exported layers for each of ours
    spec = _empty_spec(settings, stride)
    spec.encoder.embeddings[0].weight = arrays["embeddings"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = arrays["embeddings"]
    if tag:
        spec.decoder.embeddings.weight = arrays["embeddings"] + arrays["embeddings"][vocabulary.index(tag)]
    for name, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        if settings.positions == "sinusoidal":
            rows = max(POSITIONS, 4 * settings.max_length)
            stack.position_encodings.encodings = sinusoids(rows, settings.width).numpy()
        if settings.norm == "pre":
            _fill_norm(stack.layer_norm, arrays, f"{name}.norm")
        for index, layer in enumerate(stack.layer):
            prefix = f"{name}.layers.{index // stride}"
            _fill_layer(layer, _adapter_as_layer(arrays, prefix) if index % stride else arrays, prefix)
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = 1e-5
    spec.register_source_vocabulary(list(vocabulary))
    spec.register_target_vocabulary(list(vocabulary))
    spec.validate()
    spec.optimize()  # stores the tied embeddings once
    path.mkdir(parents=True)
    spec.save(str(path))


def _empty_spec(settings: Settings, stride: int) -> Any:
    shared: dict[str, Any] = {
        "num_heads": settings.heads,
        "pre_norm": settings.norm == "pre",
        "activation": specs.Activation.RELU if settings.activation == "relu" else specs.Activation.GELU,
    }
    if settings.positions == "rotary":
        shared |= {"rotary_dim": 0, "rotary_interleave": True, "rotary_base": ROTARY_BASE}  # 0: all of a head
    return specs.TransformerSpec(
        specs.TransformerEncoderSpec(stride * settings.encoder_layers, **shared),
        specs.TransformerDecoderSpec(stride * settings.decoder_layers, **shared),
    )


def _adapter_as_layer(arrays: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """CTranslate2 has no adapters, so each is exported as a layer whose attention weights are zero."""
    layer = {name: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
    adapter = {name.replace(".adapter.", ".feed_forward."): layer[name] for name in layer if ".adapter." in name}
    return {name: np.zeros_like(array) for name, array in layer.items()} | adapter


def _fill_layer(layer: Any, arrays: Mapping[str, Any], prefix: str) -> None:
    blocks = [
        ("self_attention", layer.self_attention, layer.self_attention.linear, ["query_key_value", "output"]),
        ("feed_forward", layer.ffn, [layer.ffn.linear_0, layer.ffn.linear_1], ["inner", "output"]),
    ]
    if hasattr(layer, "attention"):
        blocks.append(("cross_attention", layer.attention, layer.attention.linear, ["query", "key_value", "output"]))
    for block, spec, linears, names in blocks:
        _fill_norm(spec.layer_norm, arrays, f"{prefix}.{block}.norm")
        for linear, name in zip(linears, names, strict=True):
            linear.weight = arrays[f"{prefix}.{block}.{name}.weight"]


def _fill_norm(spec: Any, arrays: Mapping[str, Any], prefix: str) -> None:
    spec.gamma, spec.beta = arrays[f"{prefix}.weight"], arrays[f"{prefix}.bias"]
