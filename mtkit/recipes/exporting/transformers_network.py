"""A CTranslate2 Transformer as a model of Transformers: Marian if it is post-norm, and Pegasus if it is pre-norm.

The two classes have the same weights apart from the final norms. M2M-100 is pre-norm too, but it computes its own
position table, with other frequencies than ours. Pegasus stores the table, so it fits every trainer's.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mtkit.errors import UsageError
from mtkit.models.ctranslate2_file import Weights
from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.positions import SINUSOID_BASE
from mtkit.recipes.exporting.destination import write_json
from mtkit.recipes.exporting.model import ExportableModel, read_json

Tensors = Iterator[tuple[str, np.ndarray]]

STACKS = ("encoder", "decoder")
_ACTIVATIONS = {0: "relu", 1: "gelu_new", 2: "swish", 3: "gelu"}  # by their numbers in CTranslate2
_NORM_EPSILON = 1e-5  # Transformers has no other for these classes
_EMBEDDINGS = "encoder/embeddings_0/weight"
_EXTRA_POSITIONS = 8  # for tags and the EOS token
# Parts that a toolkit's own options can add, and that Marian and Pegasus lack.
_UNSUPPORTED = ("layernorm_embedding", "rotary", "relative_", "linear_0_noact", "num_heads_kv", "project_", "shared_l")


def write_network(model: ExportableModel, folder: Path) -> dict[str, int]:
    """Write the weights and config.json, and return the vocabulary."""
    artifact = model.artifact("float32")
    weights, source_config = Weights.read(artifact / "model.bin"), read_json(artifact / "config.json")
    _check(model, weights, source_config)
    tokens = read_json(artifact / "shared_vocabulary.json")
    vocabulary = {token: index for index, token in enumerate(tokens)}
    pre_norm = bool(weights["decoder/pre_norm"])
    length = model.manifest.config.max_length + _EXTRA_POSITIONS
    embeddings = weights[_EMBEDDINGS]
    bias = weights["decoder/projection/bias"] if "decoder/projection/bias" in weights else np.zeros(len(tokens))
    tensors = {"model.shared.weight": embeddings, "final_logits_bias": bias[None]}
    config: dict[str, Any] = {
        "architectures": ["PegasusForConditionalGeneration" if pre_norm else "MarianMTModel"],
        "model_type": "pegasus" if pre_norm else "marian",
        "vocab_size": len(tokens),
        "d_model": embeddings.shape[1],
        "max_position_embeddings": length,
        "activation_function": _ACTIVATIONS[int(weights["decoder/activation"])],
        "scale_embedding": bool(weights["decoder/scale_embeddings"]),
        "dropout": model.manifest.config.dropout,
        "pad_token_id": vocabulary["<pad>"],
        "eos_token_id": vocabulary[source_config["eos_token"]],
        "decoder_start_token_id": vocabulary[source_config["decoder_start_token"]],
        "forced_eos_token_id": None,
    }
    for stack in STACKS:
        layers = _layers(weights, stack)
        size = max(len(weights[f"{layer}/ffn/linear_0/weight"]) for layer in layers)
        config[f"{stack}_layers"], config[f"{stack}_ffn_dim"] = len(layers), size
        config[f"{stack}_attention_heads"] = int(weights[f"{stack}/num_heads"])
        positions = _positions(weights, stack, length)
        if pre_norm:
            tensors[f"model.{stack}.embed_positions.weight"] = positions
            tensors.update(_norm(weights, f"{stack}/layer_norm", f"model.{stack}.layer_norm"))
        elif not np.allclose(positions, _marian_positions(*positions.shape), atol=1e-3):
            raise model.refusal("the post-norm class of Transformers cannot keep this model's positions", "norm=pre")
        for index, layer in enumerate(layers):
            tensors.update(_layer(weights, layer, f"model.{stack}.layers.{index}", size))
    arrays = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
    (folder / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(arrays, {"format": "pt"}))
    write_json(folder / "config.json", config)
    return vocabulary


def _check(model: ExportableModel, weights: Weights, config: dict[str, Any]) -> None:
    names = [*weights.variables, *weights.aliases]
    is_standard = (
        not any(part in name for name in names for part in _UNSUPPORTED)
        and all(f"{stack}/position_encodings/encodings" in weights for stack in STACKS)
        and all(f"{name.removesuffix('gamma')}beta" in weights for name in names if name.endswith("gamma"))
        and all(
            weights[f"encoder/{name}"] == weights[f"decoder/{name}"]
            for name in ("pre_norm", "activation", "scale_embeddings")
        )
        and int(weights["decoder/activation"]) in _ACTIVATIONS
        and np.array_equal(weights[_EMBEDDINGS], weights["decoder/projection/weight"])
        and np.isclose(config["layer_norm_epsilon"] or _NORM_EPSILON, _NORM_EPSILON)
    )
    if not is_standard:
        raise UsageError(
            f"{model.name} cannot be exported for Transformers, because a toolkit's options gave it layers that "
            "Marian and Pegasus lack; use --format ctranslate2, or train it without `--backend-arg`"
        )


def _positions(weights: Weights, stack: str, length: int) -> np.ndarray:
    """A language embedding is added to every input of the decoder, so it can be part of the position table."""
    table = weights[f"{stack}/position_encodings/encodings"][:length]
    if stack == "encoder":
        return table
    language = (weights["decoder/embeddings/weight"] - weights[_EMBEDDINGS]).mean(axis=0)
    return table + language * table.shape[1] ** 0.5


def _marian_positions(length: int, width: int) -> np.ndarray:
    angles = np.outer(np.arange(length), SINUSOID_BASE ** (-np.arange(0, width, 2) / width))
    return np.hstack([np.sin(angles), np.cos(angles)])


def _layers(weights: Weights, stack: str) -> list[str]:
    layers: list[str] = []
    while f"{stack}/layer_{len(layers)}/ffn/linear_0/weight" in weights:
        layers.append(f"{stack}/layer_{len(layers)}")
    return layers


def _layer(weights: Weights, old: str, new: str, feed_forward: int) -> Tensors:
    blocks = [("self_attention", "self_attn", ["qkv", "o"])]
    if old.startswith("decoder"):
        blocks.append(("attention", "encoder_attn", ["q", "kv", "o"]))
    for old_block, new_block, fused_projections in blocks:
        yield from _norm(weights, f"{old}/{old_block}/layer_norm", f"{new}.{new_block}_layer_norm")
        for index, letters in enumerate(fused_projections):
            for kind, array in _linear(weights, f"{old}/{old_block}/linear_{index}"):
                for letter, part in zip(letters, np.split(array, len(letters)), strict=True):
                    yield f"{new}.{new_block}.{'out' if letter == 'o' else letter}_proj.{kind}", part
    yield from _norm(weights, f"{old}/ffn/layer_norm", f"{new}.final_layer_norm")
    inner, outer = (dict(_linear(weights, f"{old}/ffn/linear_{index}")) for index in (0, 1))
    padding = (0, feed_forward - len(inner["bias"]))  # an adapter is a layer with a smaller feed-forward block
    yield f"{new}.fc1.weight", np.pad(inner["weight"], (padding, (0, 0)))
    yield f"{new}.fc1.bias", np.pad(inner["bias"], padding)
    yield f"{new}.fc2.weight", np.pad(outer["weight"], ((0, 0), padding))
    yield f"{new}.fc2.bias", outer["bias"]


def _linear(weights: Weights, name: str) -> Tensors:
    weight = weights[f"{name}/weight"]
    yield "weight", weight
    yield "bias", weights[f"{name}/bias"] if f"{name}/bias" in weights else np.zeros(len(weight))


def _norm(weights: Weights, old: str, new: str) -> Tensors:
    yield f"{new}.weight", weights[f"{old}/gamma"]
    yield f"{new}.bias", weights[f"{old}/beta"]
