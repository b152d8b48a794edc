"""A pretrained model's subwords, without Transformers and its slow import."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import sentencepiece

from mtkit.errors import DataError, require
from mtkit.models.folder import ModelFolder

TOKENIZER, SENTENCEPIECE = "tokenizer.json", "source.model"  # a folder has one or the other
Splitter = Callable[[list[str]], list[list[str]]]
Normalizer = Callable[[str], str]

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")  # SentencePiece's byte fallback


class PretrainedTokenizer:
    def __init__(self, folder: ModelFolder) -> None:
        settings = folder.manifest.settings
        self._special = frozenset(settings["special_tokens"])
        self._added = frozenset(settings.get("added_characters", ()))
        self._punctuation = _moses_punctuation() if settings.get("normalize_punctuation") else str
        self._split, self.normalize = _load(folder.preprocessing)

    def encode(self, lines: Sequence[str]) -> list[list[str]]:
        return self.encode_targets([self._punctuation(line) for line in lines])

    def encode_targets(self, lines: Sequence[str]) -> list[list[str]]:
        """Targets keep their punctuation, so that a fine-tuned model learns to write it."""
        return [[part for piece in pieces for part in self._as_text(piece)] for pieces in self._split(list(lines))]

    def decode(self, outputs: Sequence[list[str]]) -> list[str]:
        texts = (b"".join(_as_bytes(piece) for piece in pieces if piece not in self._special) for pieces in outputs)
        return [text.decode(errors="ignore").replace("▁", " ").strip() for text in texts]

    def _as_text(self, piece: str) -> Iterable[str]:
        """A "</s>" in the user's text is four characters, not the end of the sentence.

        SentencePiece also joins a run of characters that it does not know, and some of those may have been added.
        """
        return list(piece) if piece in self._special or not self._added.isdisjoint(piece) else [piece]


def missing_characters(folder: ModelFolder, texts: Iterable[str]) -> list[str]:
    """The characters of these texts that the model would see as its unknown token."""
    codec, found = PretrainedTokenizer(folder), set[str]()
    for text in texts:
        found.update(codec.normalize(text))
    vocabulary = json.loads((folder.ctranslate2 / "shared_vocabulary.json").read_bytes())
    return sorted(character for character in found.difference(vocabulary) if not character.isspace())


def _as_bytes(piece: str) -> bytes:
    return bytes.fromhex(piece[3:5]) if _BYTE.fullmatch(piece) else piece.encode()


def _moses_punctuation() -> Normalizer:
    from sacremoses import MosesPunctNormalizer

    # The rules left out would turn a French "1 000" into "1.000", and move full stops into quotations.
    return MosesPunctNormalizer(norm_numbers=False, norm_quote_commas=False).normalize


def _load(folder: Path) -> tuple[Splitter, Normalizer]:
    tokenizers = require("tokenizers", "pretrained") if (folder / TOKENIZER).exists() else None
    try:
        if not tokenizers:
            model = sentencepiece.SentencePieceProcessor(model_proto=(folder / SENTENCEPIECE).read_bytes())
            return lambda lines: model.encode(lines, out_type=str, num_threads=1), model.normalize
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise DataError(f"cannot load {folder} ({error}); delete {folder.parent} to convert again") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    normalize = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
    return lambda lines: [tokenizer.encode(line, add_special_tokens=False).tokens for line in lines], normalize
