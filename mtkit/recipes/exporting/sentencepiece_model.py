"""The SentencePiece model of an export."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2


def read(file: Path) -> Any:
    """The parsed model, without the paths that were recorded when it was trained."""
    proto = sentencepiece_model_pb2.ModelProto.FromString(file.read_bytes())  # type: ignore[attr-defined]
    for name in ("input", "model_prefix", "seed_sentencepieces_file"):
        proto.trainer_spec.ClearField(name)
    for field, spec in proto.ListFields():
        if field.name in ("normalizer_spec", "denormalizer_spec"):
            spec.ClearField("normalization_rule_tsv")
    return proto


def add_rules(spec: Any, replacements: Mapping[str, str]) -> None:
    """Add to the normaliser or the denormaliser of a parsed model. The replacements come before its own rules."""
    sentencepiece.set_min_log_level(2)  # errors only, as in training; it would log the size of each table
    rules = dict(replacements)
    if spec.precompiled_charsmap:
        own = sentencepiece.SentencePieceNormalizer(
            normalizer_spec=spec, add_dummy_prefix=False, escape_whitespaces=False, remove_extra_whitespaces=False
        )
        rules = dict(own.Decompile()) | {old: own.normalize(new) for old, new in replacements.items()}
    compiled = sentencepiece.SentencePieceNormalizer(norm_map=list(rules.items())).serialized_normalizer_spec()
    spec.name, spec.precompiled_charsmap = "user_defined", type(spec).FromString(compiled).precompiled_charsmap
