"""Model and vocabulary files in SentencePiece's and subword-nmt's formats."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from mtkit.errors import DataError, UsageError
from mtkit.streams import Sink, Source
from mtkit.streams.files import FilePath
from mtkit.text.subwords.bpe import BytePairs
from mtkit.text.subwords.spm import SentencePieces

_HINT = "use a model made by spm-train, bpe-train, SentencePiece or subword-nmt"


def load(
    path: FilePath, *, merges: int | None = None, vocabulary: Collection[str] = (), glossaries: Sequence[str] = ()
) -> BytePairs | SentencePieces:
    """A model of either kind. The options are for subword-nmt's codes; `merges` limits their number."""
    if not Path(path).exists() or Path(path).is_dir():
        raise UsageError(f"{path} {'is a folder' if Path(path).is_dir() else 'does not exist'}; {_HINT}")
    with Path(path).open("rb") as file:
        if file.peek(1)[:1] != b"\n":  # a SentencePiece model starts with this tag of its first piece
            codes, end_apart = _codes(path, file)
            return BytePairs(codes[:merges], vocabulary=vocabulary, glossaries=glossaries, end_apart=end_apart)
        try:
            model = SentencePieces(file.read())
        except (RuntimeError, ValueError, OSError):
            raise DataError(f"{path} is not a whole SentencePiece model; {_HINT}") from None
    if merges is not None or vocabulary or glossaries:
        raise UsageError(
            f"{path} is a SentencePiece model, but --merges, --vocabulary and --glossary are for BPE codes; "
            "to keep strings whole, pass them to spm-train --symbol"
        )
    return model


def _codes(path: FilePath, file: Iterable[bytes]) -> tuple[list[tuple[str, str]], bool]:
    """The merges, and whether they are of version 0.1."""
    merges, version, number = [], "0.1", 0
    for number, raw in enumerate(file, 1):
        try:
            if line := raw.decode().removeprefix("\ufeff" if number == 1 else "").strip("\r\n "):
                left, right = line.split(" ")
                if number == 1 and left == "#version:":
                    version = right
                else:
                    merges.append((left, right))
        except ValueError:
            raise DataError(f"{path}, line {number}: not a merge of two symbols in UTF-8; {_HINT}") from None
    if not number:
        raise DataError(f"{path} is empty; {_HINT}")
    if version not in ("0.1", "0.2"):
        raise DataError(f"{path} has codes of version {version}, not 0.1 or 0.2; {_HINT}")
    return merges, version == "0.1"


def read_vocabulary(path: FilePath, threshold: int = 0) -> set[str]:
    """The pieces of a `piece count` file that were seen at least `threshold` times."""
    pieces = set()
    for number, (line,) in enumerate(Source(path, columns=1).records(), 1):
        piece, _, count = line.strip(" ").partition(" ")
        if line and not (count.isdecimal() and len(count) < 20):
            raise DataError(
                f"{path}, line {number}: not a piece, a space and a count; "
                "use a file made by bpe-train --write-vocabulary"
            )
        if line and int(count) >= threshold:
            pieces.add(piece)
    if not pieces:
        raise DataError(f"{path} has no piece seen {threshold:,} times or more; lower the threshold")
    return pieces


def save_vocabulary(path: FilePath, counts: Mapping[str, int]) -> None:
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    with Sink(path) as sink:
        sink.write("".join(f"{piece} {counts[piece]}\n" for piece in ranked).encode())
