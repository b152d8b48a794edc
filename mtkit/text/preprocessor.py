"""A model's way from raw text to subwords and back, stored in a folder of plain files.

| steps.json                   | format version, languages, the steps in use, and the tags |
| subwords.model               | a SentencePiece model; or                                 |
| subwords.codes, pieces.txt   | subword-nmt's codes, and the pieces in order of their ids |
| truecase.0, truecase.1       | Moses's truecasing model of each side                     |
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Literal

from mtkit.errors import DataError, UsageError
from mtkit.streams import Block, Source
from mtkit.streams.files import write_text
from mtkit.text.subwords import BytePairs, SentencePieces, SpmTrainer, load
from mtkit.text.subwords.closed import ClosedBytePairs

FORMAT = 1
Kind = Literal["spm-bpe", "spm-unigram", "bpe"]
Rewrite = Callable[[Sequence[str]], list[str]]

# A source that starts with one of these tags and a space has the tag kept whole.
SYNTHETIC, IN_DOMAIN, GENERAL = TAGS = "<bt>", "<in-domain>", "<general-domain>"
SEPARATOR = "<sep>"  # between sentences of history; never read from text
_TAGGED = re.compile(f"^({'|'.join(TAGS)}) ".encode(), re.MULTILINE)

_BREAKS = re.compile(r"[\t-\r\x1c-\x1e\x85\u2028\u2029]")
_COPY_AGAIN = "copy the model folder again"


@dataclass(frozen=True)
class Steps:
    """The content of steps.json."""

    languages: list[str]
    subwords: Kind
    tokenize: bool
    truecase: bool
    reserved: list[str] = field(default_factory=list)  # pieces that follow the subwords in the vocabulary
    tag: str | None = None  # put before each source that has none
    format: int = FORMAT


class Preprocessor:
    """`side` is 0 for the source and 1 for the target. Ids 0 to 3 are <unk>, <s>, </s> and <pad>."""

    def __init__(self, folder: Path, steps: Steps) -> None:
        self.steps = steps
        self._words = _WordSteps(folder, steps)
        self._subwords = _load_subwords(folder, steps.subwords)
        self.vocabulary: list[str] = list(dict.fromkeys([*self._subwords.vocabulary, *steps.reserved]))
        self._silent = frozenset(self.vocabulary[len(self._subwords.vocabulary) :])
        self._tags = tuple(f"{tag} " for tag in TAGS if tag in steps.reserved)

    @classmethod
    def learn(
        cls,
        source: Source,
        languages: Sequence[str],
        folder: Path,
        *,
        subwords: Kind = "spm-bpe",
        vocab_size: int = 4000,
        tokenize: bool = False,
        truecase: bool = False,
        seed: int = 1,
    ) -> "Preprocessor":
        """Learn from both sides of `source`, and save into `folder`. For "bpe", `vocab_size` counts merges."""
        if subwords not in ("spm-bpe", "spm-unigram", "bpe"):
            raise UsageError(f"there are no subwords called {subwords!r}; choose spm-bpe, spm-unigram or bpe")
        steps = Steps(list(languages), subwords, tokenize, truecase, [*TAGS, SEPARATOR])
        folder.mkdir(parents=True, exist_ok=True)
        words = _WordSteps(folder, steps)
        if truecase:
            words.learn_casing(source)
        if subwords == "bpe":
            closed = ClosedBytePairs.learn(words.blocks(source), vocab_size)
            closed.model.save(folder / "subwords.codes")
            write_text(folder / "pieces.txt", "\n".join([*closed.vocabulary, ""]))
        else:
            trainer = SpmTrainer(vocab_size, "bpe" if subwords == "spm-bpe" else "unigram", seed=seed)
            trainer.learn(words.blocks(source))[0].save(folder / "subwords.model")
        _save(steps, folder)
        return cls(folder, steps)

    @classmethod
    def load(cls, folder: Path) -> "Preprocessor":
        file = _present(folder / "steps.json")
        try:
            stored = json.loads(file.read_bytes())
            if stored["format"] > FORMAT:
                raise DataError(f"{file} has format {stored['format']}; upgrade mtkit to open it")
            steps = Steps(**stored)
        except (ValueError, TypeError, KeyError) as error:
            raise DataError(f"{file} is damaged ({error}); {_COPY_AGAIN}") from None
        return cls(folder, steps)

    def save_tagging(self, folder: Path) -> None:
        """Make the copy in `folder` mark every source as in-domain, unless it has a tag."""
        if IN_DOMAIN not in self.steps.reserved:
            raise UsageError("this model's vocabulary has no domain tags; leave out --tags")
        _save(replace(self.steps, tag=IN_DOMAIN), folder)

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]:
        return list(self._split(lines, side, 0.0, 0))

    def ids(self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0) -> list[list[int]]:
        """With dropout, a line's split depends on the seed, the side and its place in `lines`."""
        number = self._ids.get
        return [list(map(number, pieces, repeat(0))) for pieces in self._split(lines, side, dropout, seed)]

    def decode(self, piece_lists: Sequence[Sequence[str]], side: int) -> list[str]:
        """Raw text, with no tab or line break in it."""
        spoken = ([piece for piece in pieces if piece not in self._silent] for pieces in piece_lists)
        texts = self._subwords.decode(list(map(" ".join, spoken)))
        return self._words.undo([_BREAKS.sub(" ", text) for text in texts], side)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: number for number, piece in enumerate(self.vocabulary)}

    def _split(self, lines: Sequence[str], side: int, dropout: float, seed: int) -> Iterator[list[str]]:
        texts, tags = [line.replace("\n", " ") for line in lines], [None if side else self.steps.tag] * len(lines)
        for index in [index for index, text in enumerate(texts) if not side and text.startswith(self._tags)]:
            tags[index], texts[index] = texts[index].split(" ", 1)
        encoded = self._subwords.encode(self._words.do(texts, side), dropout, 2 * seed + side)
        for tag, line in zip(tags, encoded, strict=True):
            yield (f"{tag} {line}" if tag else line).split(" ") if line else []


class _WordSteps:
    """The tokeniser and the truecaser. Each is imported only for a model that uses it."""

    def __init__(self, folder: Path, steps: Steps) -> None:
        self._steps = steps
        self._casings = [folder / f"truecase.{side}" for side in range(2)] if steps.truecase else []
        self._truecasers: dict[int, Rewrite] = {}

    def learn_casing(self, source: Source) -> None:
        from mtkit.text.casing import learn_casing

        for side, file in enumerate(self._casings):
            lines = (line for block in map(untagged, source.blocks()) for line in self._tokens(block.texts(side), side))
            learn_casing(lines).save(file)

    def blocks(self, source: Source) -> Iterator[Block]:
        """The source as the subword model sees it."""
        for block in map(untagged, source.blocks()):
            if self._steps.tokenize or self._steps.truecase:
                sides = [list(map(str.encode, self.do(block.texts(side), side))) for side in range(block.sides)]
                block = Block(block.with_sides(sides), block.columns)
            yield block

    def do(self, lines: list[str], side: int) -> list[str]:
        lines = self._tokens(lines, side)
        return self._truecaser(side)(lines) if self._steps.truecase else lines

    def undo(self, lines: list[str], side: int) -> list[str]:
        if self._steps.truecase:
            lines = self._detruecaser(lines)
        if self._steps.tokenize:
            from mtkit.text.tokens import Detokenizer

            lines = Detokenizer(self._steps.languages[side])(lines)
        return lines

    def _tokens(self, lines: list[str], side: int) -> list[str]:
        return self._tokenizers[side](lines) if self._steps.tokenize else lines

    @cached_property
    def _tokenizers(self) -> Sequence[Rewrite]:
        from mtkit.text.tokens import Tokenizer

        return [Tokenizer(language) for language in self._steps.languages]

    def _truecaser(self, side: int) -> Rewrite:
        from mtkit.text.casing import CasingModel, Truecaser

        if side not in self._truecasers:
            self._truecasers[side] = Truecaser(CasingModel.load(_present(self._casings[side])))
        return self._truecasers[side]

    @cached_property
    def _detruecaser(self) -> Rewrite:
        from mtkit.text.casing import Detruecaser

        return Detruecaser()


def untagged(block: Block) -> Block:
    return replace(block, data=_TAGGED.sub(b"", block.data)) if b"> " in block.data else block


def _save(steps: Steps, folder: Path) -> None:
    write_text(folder / "steps.json", json.dumps(asdict(steps), indent=2) + "\n")


def _load_subwords(folder: Path, kind: Kind) -> SentencePieces | ClosedBytePairs:
    model = load(_present(folder / ("subwords.codes" if kind == "bpe" else "subwords.model")))
    if isinstance(model, BytePairs):
        return ClosedBytePairs(model, _present(folder / "pieces.txt").read_text(encoding="utf-8").splitlines())
    return model


def _present(file: Path) -> Path:
    if not file.is_file():
        raise DataError(f"{file} is missing; {_COPY_AGAIN}")
    return file
