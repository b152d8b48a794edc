"""Escape the pieces that a toolkit would misread, and restore them in the export."""

import json
from collections.abc import Sequence
from pathlib import Path

_PAD = "<blank>"  # its name in OpenNMT-py, and in what CTranslate2 converts from either toolkit
_FEATURE_MARK = "￨"  # OpenNMT-py splits a token here


def safe_pieces(vocabulary: Sequence[str]) -> list[str]:
    """The pieces, with a placeholder for each one that has a special meaning in a toolkit."""
    reserved = {_PAD, *vocabulary[:4]}
    return [*vocabulary[:3], _PAD] + [
        f"｟{index}｠" if piece in reserved or _FEATURE_MARK in piece or "｟" in piece else piece
        for index, piece in enumerate(vocabulary[4:], 4)
    ]


def renamed_pieces(inherited: Sequence[str], vocabulary: Sequence[str]) -> dict[str, str]:
    """For each row that a transfer has given to another piece, its name in the parent and in the child."""
    return {old: new for old, new in zip(safe_pieces(inherited), safe_pieces(vocabulary), strict=True) if old != new}


def restore_pieces(export: Path, vocabulary: Sequence[str]) -> None:
    """Give a CTranslate2 model the real pieces in place of the placeholders."""
    real = dict(zip(safe_pieces(vocabulary), vocabulary, strict=True))
    for file in export.glob("*_vocabulary.json"):
        file.write_text(json.dumps([real.get(piece, piece) for piece in json.loads(file.read_bytes())]))
