"""The one interface from raw text to a model's tokens and back, and the opening of a folder's tokenizer."""

from collections.abc import Sequence
from typing import Protocol

from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import PretrainedSpec, RemoteSpec, WordSpec
from mtkit.models.remote import RemoteTokenizer
from mtkit.models.tokens import PromptTemplate

SOURCE, TARGET = 0, 1


class Tokenizer(Protocol):
    """`side` is SOURCE or TARGET. A piece is a subword, or a word in a phrase-based model."""

    @property
    def vocabulary(self) -> list[str]:
        """The pieces in the order of their ids."""

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]: ...

    def ids(self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0) -> list[list[int]]:
        """The ids to train on. `dropout` is that of BPE-dropout, where the tokenizer has it."""

    def decode(self, piece_lists: Sequence[Sequence[str]], side: int) -> list[str]: ...


def open_tokenizer(folder: ModelFolder) -> Tokenizer:
    """The tokenizer for the direction in `folder.manifest.languages`."""
    match folder.manifest.tokenizer:
        case PretrainedSpec():
            from mtkit.models.pretrained.tokenizer import PretrainedTokenizer

            return PretrainedTokenizer(folder)
        case RemoteSpec() as spec:
            return RemoteTokenizer(spec, folder.manifest.languages)
        case WordSpec():
            from mtkit.smt.tokenizer import WordTokenizer

            return WordTokenizer.load(folder.preprocessing)
    from mtkit.text.preprocessor import Preprocessor

    return Preprocessor.load(folder.preprocessing, folder.manifest.languages)


def prompt_template(tokenizer: Tokenizer) -> PromptTemplate:
    """Only pretrained models need tokens around the source and before the output."""
    return getattr(tokenizer, "template", PromptTemplate())
