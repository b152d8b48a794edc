"""The tokenizer of a phrase-based model: Moses tokens, truecasing, and one vocabulary for both languages."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path

import regex

from mtkit.smt import quote_tokens
from mtkit.streams.files import write_text
from mtkit.streams.stored import load
from mtkit.text.preprocessor import TAGS
from mtkit.text.scripts import CJK_SCRIPTS, UNSPACED_SCRIPTS
from mtkit.text.word_steps import WordSteps

FORMAT = 2
UNKNOWN = "<unk>"
SPACE = "\ufdd0"  # the token for a real space in a script without spaces; Unicode keeps this code for internal use

_TAGS = tuple(f"{tag} " for tag in TAGS)
# In a script without spaces each character is a word, and phrases put them together again.
_CJK, _SCRIPTS = CJK_SCRIPTS + "ー", UNSPACED_SCRIPTS + "ー"
_PUNCTUATION = "。、，！？：；「」（）"
_UNSPACED = regex.compile(rf"[{_SCRIPTS}]\p{{M}}*|[{_PUNCTUATION}]")
_SPACES_AT_UNSPACED = regex.compile(rf"(?<=[{_SCRIPTS}{_PUNCTUATION}]\p{{M}}*) +| +(?=[{_SCRIPTS}{_PUNCTUATION}])")
# Chinese and Japanese text has these only if a tool has split it into words.
_WITHIN_CJK = regex.compile(rf"(?<=[{_CJK}{_PUNCTUATION}]) +(?=[{_CJK}{_PUNCTUATION}])")
_SPACE_TOKENS = regex.compile(rf" *{SPACE}[ {SPACE}]*")
_WITHIN_SYMBOL_RUN = re.compile(r"([:*=+#|/]) (?=\1)")  # the tokeniser splits :: and **
_ADDED_SPACES = regex.compile(
    rf"(?<=[{_SCRIPTS}]\p{{M}}*) (?=[{_SCRIPTS}])| (?=[。、，！？：；」）])|(?<=[。、，！？：；「（]) "
)


@dataclass
class _Stored:
    """The content of words.json."""

    format: int
    languages: tuple[str, str]
    capitals: tuple[bool, bool]
    vocabulary: str
    unspaced: tuple[bool, bool] = (False, False)  # format 1 has no space tokens
    quote_suffixes: bool = False  # nor separate tokens for opening and closing quotation marks


class WordTokenizer:
    """`side` is 0 for the source and 1 for the target. Id 0 is that of every unknown word."""

    def __init__(
        self,
        folder: Path,
        languages: Sequence[str],
        capitals: Sequence[bool],
        vocabulary: list[str],
        unspaced: Sequence[bool] = (False, False),
        quote_suffixes: bool = True,
    ) -> None:
        self.languages, self.vocabulary = list(languages), vocabulary
        self._capitals = list(capitals)  # does each side start its sentences with a capital?
        self._unspaced = list(unspaced)  # is each side mostly in a script without spaces?
        self._quote_suffixes = quote_suffixes
        self._casings = [folder / f"truecase.{side}" for side in (0, 1)]
        self._steps = [WordSteps(language, True, file) for language, file in zip(languages, self._casings, strict=True)]
        self._ids = {word: number for number, word in enumerate(vocabulary)}

    @classmethod
    def learn(
        cls, texts: Callable[[int], Iterable[list[str]]], languages: Sequence[str], folder: Path
    ) -> "WordTokenizer":
        """Each call of `texts` yields a side's lines in batches. The result is saved in `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        unspaced = [_is_mostly_unspaced(texts(side)) for side in (0, 1)]
        untrained = cls(folder, languages, [], [], unspaced)
        counts = Counter[str]()
        capitals = []
        for side, steps in enumerate(untrained._steps):
            steps.learn_casing(texts(side))
            upper_minus_lower = 0
            for lines in texts(side):
                counts.update(chain.from_iterable(untrained.pieces(lines, side)))
                upper_minus_lower += sum(line[:1].isupper() - line[:1].islower() for line in lines)
            capitals.append(upper_minus_lower > 0)
        vocabulary = [UNKNOWN, *(word for word, _ in counts.most_common() if word != UNKNOWN)]
        words = cls(folder, languages, capitals, vocabulary, unspaced)
        words.save(folder)
        return words

    @classmethod
    def load(cls, folder: Path) -> "WordTokenizer":
        stored = load(_Stored, folder / "words.json", FORMAT)
        vocabulary = stored.vocabulary.split(" ")
        return cls(folder, stored.languages, stored.capitals, vocabulary, stored.unspaced, stored.quote_suffixes)

    def save(self, folder: Path, reverse: bool = False) -> None:
        """With `reverse`, as the preprocessing of the other direction."""
        order = slice(None, None, -1 if reverse else 1)
        folder.mkdir(parents=True, exist_ok=True)
        for side, file in enumerate(self._casings[order]):
            if file.parent != folder:
                shutil.copy(file, folder / f"truecase.{side}")
        stored = {"format": FORMAT, "languages": self.languages[order], "capitals": self._capitals[order]}
        stored |= {"unspaced": self._unspaced[order], "quote_suffixes": self._quote_suffixes}
        stored["vocabulary"] = " ".join(self.vocabulary)
        write_text(folder / "words.json", json.dumps(stored, ensure_ascii=False) + "\n")

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]:
        texts = [(line.partition(" ")[2] if line.startswith(_TAGS) else line).replace("\n", " ") for line in lines]
        if self._unspaced[side]:
            texts = [_SPACES_AT_UNSPACED.sub(f" {SPACE} ", _WITHIN_CJK.sub("", text.strip())) for text in texts]
        if not self._quote_suffixes:
            return self._tokens(texts, side)
        rows = self._tokens(list(map(quote_tokens.with_end_marks_split, texts)), side)
        return list(map(quote_tokens.with_suffixes, rows, texts))

    def _tokens(self, texts: list[str], side: int) -> list[list[str]]:
        texts = self._steps[side].do(texts)
        return [(_UNSPACED.sub(r" \g<0> ", text) if _has_unspaced_script(text) else text).split() for text in texts]

    def ids(self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0) -> list[list[int]]:
        return [list(map(self._ids.get, words, repeat(0))) for words in self.pieces(lines, side)]

    def to_ids(self, sentences: Iterable[Sequence[str]], extra: dict[str, int]) -> list[list[int]]:
        """Ids that keep unknown words apart: they are added to `extra`, and follow the vocabulary."""
        known, size = self._ids.get, len(self.vocabulary)
        return [[known(word) or extra.setdefault(word, size + len(extra)) for word in words] for words in sentences]

    def to_words(self, rows: Iterable[Sequence[int]], extra: Iterable[str] = ()) -> list[list[str]]:
        spellings = [*self.vocabulary, *extra]
        return [[spellings[number] for number in row] for row in rows]

    def decode(self, piece_lists: Sequence[Sequence[str]], side: int) -> list[str]:
        if self._unspaced[side]:
            texts = [_SPACES_AT_UNSPACED.sub("", text) for text in self._undo(list(map(" ".join, piece_lists)), side)]
            return [_SPACE_TOKENS.sub(" ", text).strip() for text in texts]
        # A space token that has no translation is copied like any unknown word.
        texts = [" ".join(piece for piece in pieces if piece != SPACE) for pieces in piece_lists]
        texts = self._undo([_WITHIN_SYMBOL_RUN.sub(r"\1", text) for text in texts], side)
        return [_ADDED_SPACES.sub("", text) if _has_unspaced_script(text) else text for text in texts]

    def _undo(self, suffixed: list[str], side: int) -> list[str]:
        steps, texts = self._steps[side], list(map(quote_tokens.without_suffixes, suffixed))
        if self._capitals[side]:
            texts = steps.detruecase(texts)
        texts = steps.detokenize(list(map(quote_tokens.as_brackets, texts, suffixed)))
        return list(map(quote_tokens.as_marks, texts, suffixed))


def _is_mostly_unspaced(batches: Iterable[list[str]]) -> bool:
    lines = unspaced = 0
    for batch in batches:
        lines += len(batch)
        unspaced += sum(map(_has_unspaced_script, batch))
    return unspaced > lines / 2


def _has_unspaced_script(text: str) -> bool:
    """Might it hold a script without spaces? Each of those takes three bytes a character."""
    return not text.isascii() and len(text.encode()) > len(text) + 1 and bool(_UNSPACED.search(text))
