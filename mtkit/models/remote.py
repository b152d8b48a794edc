"""`openai:NAME`: a language model on a server. It has a manifest, but no files."""

from collections.abc import Sequence

from mtkit.errors import UsageError
from mtkit.models.config import Settings
from mtkit.models.manifest import Artifact, Manifest, RemoteSpec
from mtkit.models.tokens import PromptTemplate

PREFIX = "openai:"
MAX_CHARACTERS = 2000  # of a source in one request


def is_remote(model: object) -> bool:
    return str(model).startswith(PREFIX)


def refuse_remote(model: object) -> None:
    """For the commands that need a model's weights."""
    if is_remote(model):
        raise UsageError(
            f"{model} is a language model on a server, so it can only translate; name a model folder, "
            "or train one on its translations with `mtkit distill`"
        )


def remote_manifest(model: str) -> Manifest:
    name = model.removeprefix(PREFIX)
    if not name.strip():
        raise UsageError(f"name the server's model after {PREFIX}, as in {PREFIX}NAME")
    return Manifest(
        trained_by="",
        finished=True,
        languages=("", ""),
        tokenizer=RemoteSpec(name),
        artifacts={"remote": Artifact("remote", "remote")},
        config=Settings(max_length=MAX_CHARACTERS),
    )


class RemoteTokenizer:
    """The server has the real tokenizer. Here, a piece is a character, and a prompt starts with its two languages."""

    def __init__(self, spec: RemoteSpec, languages: Sequence[str]) -> None:
        self.model = spec.model
        self.template = PromptTemplate(source_prefix=tuple(languages))
        self.vocabulary: list[str] = []

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]:
        return [list(line) for line in lines]

    def ids(self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0) -> list[list[int]]:
        return [list(map(ord, line)) for line in lines]

    def decode(self, piece_lists: Sequence[Sequence[str]], side: int) -> list[str]:
        return ["".join(pieces) for pieces in piece_lists]
