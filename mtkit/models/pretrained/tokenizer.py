"""A pretrained model's subwords, without Transformers and its slow import."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import sentencepiece

from mtkit.errors import DataError, require
from mtkit.models.artifacts import CTRANSLATE2
from mtkit.models.folder import ModelFolder
from mtkit.models.pretrained.languages import EOS_TOKEN, pretrained_spec, prompt_template
from mtkit.properties import cached_property

TOKENIZER, SENTENCEPIECE = "tokenizer.json", "source.model"  # a folder has one or the other
Splitter = Callable[[list[str]], list[list[str]]]
Normalizer = Callable[[str], str]

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")  # SentencePiece's byte fallback


class PretrainedTokenizer:
    def __init__(self, folder: ModelFolder) -> None:
        spec = pretrained_spec(folder.manifest)
        self._folder = folder
        self._special = frozenset(spec.special_tokens)
        self._added = frozenset(spec.added_characters)
        self._punctuation = moses_punctuation() if spec.normalize_punctuation else str
        self._split, self.normalize = _load(folder.preprocessing)
        self.template = prompt_template(folder.manifest, lambda text: self.pieces([text], 0)[0])

    @cached_property
    def vocabulary(self) -> list[str]:
        return json.loads((self._folder.path / CTRANSLATE2.path / "shared_vocabulary.json").read_bytes())

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]:
        """Targets keep their punctuation, so that a fine-tuned model learns to write it."""
        texts = list(lines) if side else list(map(self._punctuation, lines))
        return [[part for piece in pieces for part in self._as_text(piece)] for pieces in self._split(texts)]

    def ids(self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0) -> list[list[int]]:
        """With the language tokens and the EOS token."""
        template = self.template
        before, after = (template.target_prefix, (EOS_TOKEN,)) if side else template[:2]
        return [self._to_ids([*before, *pieces, *after]) for pieces in self.pieces(lines, side)]

    def decode(self, piece_lists: Sequence[Sequence[str]], side: int) -> list[str]:
        texts = (b"".join(_as_bytes(piece) for piece in pieces if piece not in self._special) for pieces in piece_lists)
        return [text.decode(errors="ignore").replace("▁", " ").strip() for text in texts]

    def _to_ids(self, pieces: list[str]) -> list[int]:
        return [self._ids.get(piece, self._ids["<unk>"]) for piece in pieces]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: number for number, piece in enumerate(self.vocabulary)}

    def _as_text(self, piece: str) -> Iterable[str]:
        """A "</s>" in the user's text is four characters, not the end of the sentence.

        SentencePiece also joins a run of characters that it does not know, and some of those may have been added.
        """
        return list(piece) if piece in self._special or not self._added.isdisjoint(piece) else [piece]


def missing_characters(folder: ModelFolder, texts: Iterable[str]) -> list[str]:
    """The characters of these texts that the model would see as its unknown token."""
    tokenizer, found = PretrainedTokenizer(folder), set[str]()
    for text in texts:
        found.update(tokenizer.normalize(text))
    return sorted(character for character in found.difference(tokenizer.vocabulary) if not character.isspace())


def _as_bytes(piece: str) -> bytes:
    return bytes.fromhex(piece[3:5]) if _BYTE.fullmatch(piece) else piece.encode()


def moses_punctuation() -> Normalizer:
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
