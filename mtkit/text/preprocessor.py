"""A model's way from raw text to subwords and back, stored in a folder of plain files."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import sentencepiece

from mtkit.errors import DataError, UsageError
from mtkit.text.subwords.spm_training import learn_spm

FORMAT = 1
_BREAKS = re.compile(r"[\t\n-\r\x1c-\x1e\x85\u2028\u2029]")


class Preprocessor:
    """`side` is 0 for the source and 1 for the target. Ids 0 to 3 are <unk>, <s>, </s> and <pad>."""

    def __init__(self, folder: Path) -> None:
        self._model = sentencepiece.SentencePieceProcessor(
            model_proto=(folder / "subwords.model").read_bytes(), num_threads=1
        )
        self.vocabulary: list[str] = self._model.id_to_piece(list(range(len(self._model))))

    @classmethod
    def learn(
        cls,
        source: Any,
        languages: Sequence[str],
        folder: Path,
        *,
        subwords: Literal["spm-bpe", "spm-unigram", "bpe"] = "spm-bpe",
        vocab_size: int = 4000,
        tokenize: bool = False,
        truecase: bool = False,
        seed: int = 1,
    ) -> "Preprocessor":
        """Learn from both columns of `source`, and save into `folder`."""
        if subwords == "bpe" or tokenize or truecase:
            raise UsageError("only SentencePiece on raw text is available")
        words: Counter[str] = Counter()
        for record in source.records():
            words.update(" ".join(record[:2]).split(" "))
        del words[""]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "subwords.model").write_bytes(learn_spm(words, vocab_size, subwords.removeprefix("spm-")))
        steps = {"format": FORMAT, "languages": list(languages), "subwords": subwords}
        (folder / "steps.json").write_text(json.dumps(steps | {"tokenize": tokenize, "truecase": truecase}))
        return cls(folder)

    @classmethod
    def load(cls, folder: Path) -> "Preprocessor":
        if not (folder / "steps.json").is_file():
            raise DataError(f"{folder} has no steps.json; copy the model folder again")
        return cls(folder)

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]:
        return self._model.encode(list(lines), out_type=str)

    def ids(self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0) -> list[list[int]]:
        sentencepiece.set_random_generator_seed(seed)
        return self._model.encode(list(lines), enable_sampling=dropout > 0, alpha=dropout)

    def decode(self, piece_lists: Sequence[Sequence[str]], side: int) -> list[str]:
        """Raw text, one line each."""
        return [_BREAKS.sub(" ", self._model.decode(list(pieces))) for pieces in piece_lists]
