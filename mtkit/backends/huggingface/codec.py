"""A pretrained model's subwords, without Transformers and its slow import."""

from collections.abc import Callable, Sequence
from pathlib import Path

import sentencepiece

from mtkit.backends.folder import ModelFolder
from mtkit.errors import DataError, require

TOKENIZER, SENTENCEPIECE = "tokenizer.json", "source.model"  # a folder has one or the other
Splitter = Callable[[list[str]], list[list[str]]]


class PretrainedCodec:
    def __init__(self, folder: ModelFolder) -> None:
        self._special = frozenset(folder.manifest.settings["special_tokens"])
        self._split = _splitter(folder.preprocessing)

    def encode(self, lines: Sequence[str]) -> list[list[str]]:
        return [self._as_text(pieces) for pieces in self._split(list(lines))]

    def decode(self, outputs: Sequence[list[str]]) -> list[str]:
        texts = ("".join(p for p in pieces if p not in self._special) for pieces in outputs)
        return [text.replace("▁", " ").strip() for text in texts]

    def _as_text(self, pieces: list[str]) -> list[str]:
        """A "</s>" in the user's text is four characters, not the end of the sentence."""
        if self._special.isdisjoint(pieces):
            return pieces
        return [part for piece in pieces for part in (piece if piece in self._special else [piece])]


def _splitter(folder: Path) -> Splitter:
    tokenizers = require("tokenizers", "pretrained") if (folder / TOKENIZER).exists() else None
    try:
        if not tokenizers:
            model = sentencepiece.SentencePieceProcessor(model_proto=(folder / SENTENCEPIECE).read_bytes())
            return lambda lines: model.encode(lines, out_type=str, num_threads=1)
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise DataError(f"cannot load {folder} ({error}); delete {folder.parent} to convert again") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return lambda lines: [tokenizer.encode(line, add_special_tokens=False).tokens for line in lines]
