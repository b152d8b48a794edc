"""A model's preprocessing and postprocessing, from raw text to subwords and back, stored in a folder of plain files.

| steps.json                   | format version, languages, the steps in use, and the tags |
| subwords.model               | a SentencePiece model; or                                 |
| subwords.codes, pieces.txt   | subword-nmt's codes, and the pieces in order of their ids |
| truecase.0, truecase.1, ...  | Moses's truecasing model of each side, or of each language |
| rows.json                    | after a transfer, the pieces in the order of the parent's rows |
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.properties import cached_property
from mtkit.streams import Block, Source, stored
from mtkit.streams.files import write_text
from mtkit.streams.stored import COPY_AGAIN
from mtkit.text.cache_lock import CACHE_LOCK
from mtkit.text.subwords import BytePairs, SentencePieces, SpmTrainer, load
from mtkit.text.subwords.closed import ClosedBytePairs
from mtkit.text.word_steps import WordSteps

if TYPE_CHECKING:
    from mtkit.text.word_table import WordTable

FORMAT = 1
Kind = Literal["spm-bpe", "spm-unigram", "bpe"]
Direction = tuple[str, str]  # source and target language

# A source that starts with one of these tags and a space has the tag kept whole.
SYNTHETIC, IN_DOMAIN, GENERAL = TAGS = "<bt>", "<in-domain>", "<general-domain>"
SEPARATOR = "<sep>"  # between sentences of history; never read from text
_TAGGED = re.compile(f"^({'|'.join(TAGS)}) ".encode(), re.MULTILINE)

_BREAKS = re.compile(r"[\t-\r\x1c-\x1e\x85\u2028\u2029]")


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
    spoken: list[str] = field(default_factory=list)  # all the languages, if there are several directions
    transferred: bool = False
    lowercase: bool = False  # the source only

    def __post_init__(self) -> None:
        names = [*self.languages, *self.spoken, *self.reserved, *filter(None, [self.tag])]
        if len(self.languages) != 2 or not all(re.fullmatch(r"[\w<>-]+", name) for name in names):
            raise ValueError("it must have two languages, and each language and tag must be a plain name")


class Preprocessor:
    """`side` is 0 for the source and 1 for the target. Ids 0 to 3 are <unk>, <s>, </s> and <pad>."""

    def __init__(self, folder: Path, steps: Steps) -> None:
        self.steps = steps
        self._folder = folder
        self._subwords = _load_subwords(folder, steps.subwords)
        self._words = _word_steps(folder, steps, steps.languages)
        for words in self._words:
            if words.casing:
                _require_file(words.casing)
        self.vocabulary: list[str] = list(dict.fromkeys([*self._subwords.vocabulary, *steps.reserved]))
        if steps.transferred:
            self.vocabulary = _load_rows(folder / "rows.json", self.vocabulary)
        self._non_subwords = frozenset(self.vocabulary) - frozenset(self._subwords.vocabulary)
        self._tags = tuple(f"{tag} " for tag in TAGS if tag in steps.reserved)
        self._language_prefix = f"{language_tag(steps.languages[1])} " if steps.spoken else ""

    @classmethod
    def learn(
        cls,
        source: Source | Mapping[Direction, Source],
        languages: Sequence[str],
        folder: Path,
        *,
        subwords: Kind = "spm-bpe",
        vocab_size: int = 4000,
        tokenize: bool = False,
        truecase: bool = False,
        lowercase: bool = False,
        seed: int = 1,
    ) -> "Preprocessor":
        """Learn from both sides of `source`, and save into `folder`. For "bpe", `vocab_size` counts merges.

        With a source for each of some directions, every source sentence will start with its target language's tag.
        """
        if subwords not in ("spm-bpe", "spm-unigram", "bpe"):
            raise UsageError(f"there are no subwords called {subwords!r}; choose spm-bpe, spm-unigram or bpe")
        texts = source if isinstance(source, Mapping) else {(languages[0], languages[1]): source}
        all_languages = list(dict.fromkeys(chain(languages, *texts))) if texts is source else []
        reserved = [*TAGS, SEPARATOR, *map(language_tag, all_languages)]
        steps = Steps(
            list(languages), subwords, tokenize, truecase, reserved, spoken=all_languages, lowercase=lowercase
        )
        folder.mkdir(parents=True, exist_ok=True)
        _learn_casing(folder, steps, texts)
        blocks = _tokenized_blocks(folder, steps, texts)
        if subwords == "bpe":
            closed = ClosedBytePairs.learn(blocks, vocab_size)
            closed.model.save(folder / "subwords.codes")
            write_text(folder / "pieces.txt", "\n".join([*closed.vocabulary, ""]))
        else:
            trainer = SpmTrainer(vocab_size, "bpe" if subwords == "spm-bpe" else "unigram", seed=seed)
            trainer.learn(blocks)[0].save(folder / "subwords.model")
        _save(steps, folder)
        return cls(folder, steps)

    @classmethod
    def load(cls, folder: Path, languages: Sequence[str] = ()) -> "Preprocessor":
        """A model with several directions takes the one in `languages`."""
        steps = stored.load(Steps, folder / "steps.json", FORMAT)
        try:
            return cls(folder, replace(steps, languages=list(languages)) if languages and steps.spoken else steps)
        except ValueError as error:
            raise DataError(f"{folder} is damaged ({error}); {COPY_AGAIN}") from None

    def directed(self, direction: Sequence[str]) -> "Preprocessor":
        return self if list(direction) == self.steps.languages else self.load(self._folder, direction)

    def save_steps(self, domain_tags: bool) -> None:
        """Store this direction as the default one and, if asked, mark every source that has no tag as in-domain."""
        if domain_tags and IN_DOMAIN not in self.steps.reserved:
            raise UsageError("this model's vocabulary has no domain tags; leave out --tags")
        _save(replace(self.steps, tag=IN_DOMAIN) if domain_tags else self.steps, self._folder)

    def save_rows(self, rows: Sequence[str]) -> None:
        """From now on, number the pieces in this order. `rows` may hold others too, which are never used."""
        write_text(self._folder / "rows.json", json.dumps(list(rows)))
        _save(replace(self.steps, transferred=True), self._folder)

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]:
        return [line.split(" ") if line else [] for line in self._split(lines, side, 0.0, 0)]

    def ids(self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0) -> list[list[int]]:
        """With dropout, a line's split depends on the seed, the side and its index in `lines`."""
        ids, bounds = self.flat_ids(lines, side, dropout, seed)
        return [ids[start:end].tolist() for start, end in pairwise(bounds.tolist())]

    def flat_ids(
        self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same ids concatenated, and the boundaries of the lines."""
        pieces = self._split(lines, side, dropout, seed)
        with CACHE_LOCK:
            ids, bounds = _look_up(self._table, pieces)
        return np.where(ids < len(self.vocabulary), ids, 0).astype(np.int32), bounds

    def decode(self, piece_lists: Sequence[Sequence[str]], side: int) -> list[str]:
        """Raw text, with no tab or line break in it."""
        subwords = ([piece for piece in pieces if piece not in self._non_subwords] for pieces in piece_lists)
        texts = self._subwords.decode(list(map(" ".join, subwords)))
        return self._words[side].undo([_BREAKS.sub(" ", text) for text in texts])

    @cached_property
    def _table(self) -> "WordTable":
        from mtkit.text.word_table import WordTable

        table = WordTable(b" ", capacity=None)
        _look_up(table, self.vocabulary)
        if table.size != len(self.vocabulary):
            raise DataError(f"the subwords in {self._folder} are damaged; {COPY_AGAIN}")
        return table

    def _split(self, lines: Sequence[str], side: int, dropout: float, seed: int) -> list[str]:
        """Each line's pieces, with spaces between them."""
        texts = [line.replace("\n", " ") for line in lines]
        prefixes = [""] * len(texts) if side else self._take_prefixes(texts)
        encoded = self._subwords.encode(self._words[side].do(texts), dropout, 2 * seed + side)
        return [prefix + line if line else "" for prefix, line in zip(prefixes, encoded, strict=True)]

    def _take_prefixes(self, sources: list[str]) -> list[str]:
        """The tags that start each encoded source. A tag in the text is removed from `sources`."""
        default = f"{self._language_prefix}{self.steps.tag} " if self.steps.tag else self._language_prefix
        prefixes = [default] * len(sources)
        for index, source in enumerate(sources):
            if source.startswith(self._tags):
                tag, sources[index] = source.split(" ", 1)
                prefixes[index] = f"{self._language_prefix}{tag} "
        return prefixes


def language_tag(language: str) -> str:
    """The tag that selects this target language; never read from text."""
    return f"<2{language}>"


def untagged(block: Block) -> Block:
    return replace(block, data=_TAGGED.sub(b"", block.data)) if b"> " in block.data else block


def _look_up(table: "WordTable", lines: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    data = np.frombuffer("\n".join([*lines, ""]).encode(), np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    words = table.look_up(data, np.append(0, ends + 1)[:-1], ends)
    return words.ids, words.bounds


def _word_steps(folder: Path, steps: Steps, direction: Sequence[str]) -> list[WordSteps]:
    slots = [steps.spoken.index(language) for language in direction] if steps.spoken else [0, 1]
    casings = [folder / f"truecase.{slot}" if steps.truecase else None for slot in slots]
    return [WordSteps(direction[side], steps.tokenize, casings[side], steps.lowercase and side == 0) for side in (0, 1)]


def _learn_casing(folder: Path, steps: Steps, texts: Mapping[Direction, Source]) -> None:
    sides = [(_word_steps(folder, steps, pair)[side], texts[pair], side) for pair in texts for side in (0, 1)]
    for words in {words.casing: words for words, _, _ in sides}.values():
        own = [(source, side) for other, source, side in sides if other == words]
        words.learn_casing(untagged(block).texts(side) for source, side in own for block in source.blocks())


def _tokenized_blocks(folder: Path, steps: Steps, texts: Mapping[Direction, Source]) -> Iterator[Block]:
    """The text as the subword model sees it."""
    for direction, source in texts.items():
        words = _word_steps(folder, steps, direction)
        for block in map(untagged, source.blocks()):
            if steps.tokenize or steps.truecase or steps.lowercase:
                sides = [list(map(str.encode, words[side].do(block.texts(side)))) for side in range(block.sides)]
                block = Block(block.with_sides(sides), block.columns)
            yield block


def _load_rows(file: Path, pieces: Sequence[str]) -> list[str]:
    try:
        rows = json.loads(_require_file(file).read_bytes())
        "".join(rows).encode()  # all are text
    except (ValueError, TypeError, RecursionError):
        rows = []
    if not set(pieces) <= set(rows):
        raise DataError(f"{file} is damaged; {COPY_AGAIN}")
    return list(rows)


def _save(steps: Steps, folder: Path) -> None:
    write_text(folder / "steps.json", json.dumps(asdict(steps), indent=2) + "\n")


def _load_subwords(folder: Path, kind: Kind) -> SentencePieces | ClosedBytePairs:
    model = load(_require_file(folder / ("subwords.codes" if kind == "bpe" else "subwords.model")))
    if isinstance(model, BytePairs):
        return ClosedBytePairs(model, _require_file(folder / "pieces.txt").read_text(encoding="utf-8").splitlines())
    return model


def _require_file(file: Path) -> Path:
    if not file.is_file():
        raise DataError(f"{file} is missing; {COPY_AGAIN}")
    return file
