"""What the names of files say: which two are the sides of one corpus, and in which order a TSV has its languages."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mtkit.errors import DataError, UsageError
from mtkit.streams.files import FilePath
from mtkit.streams.header import LANGUAGE_CODES
from mtkit.streams.suffixes import named_format
from mtkit.text.languages import known_code, language_code

Corpus = tuple[str, ...]  # one file, or two sides

_DIRECTION = re.compile(r"(?<![a-z])(?=([a-z]{2,3})(?:[-_2]|[-_]to[-_])([a-z]{2,3})(?![a-z]))")
_COMMON = set(LANGUAGE_CODES.values())
_ALSO_REGIONS = {"ar", "be", "br", "ca", "uk"}  # fr-ca is more often Canadian French than French and Catalan
_NOT_CORPORA = re.compile(r"(readme|licen[sc]e|copying)(\.(txt|md|rst))?|.*\.ids(\.\w{2,3})?|thumbs\.db|desktop\.ini")


def find_corpora(paths: Sequence[FilePath], languages: Sequence[str]) -> list[Corpus]:
    """These files, and those within these folders by name. Two that differ only in their language are sides."""
    codes = list(map(language_code, languages))
    if len(codes) not in (1, 2) or len(set(codes)) < len(codes):
        raise UsageError("--langs takes one language or two different ones, as in --langs fr,en")
    groups: dict[tuple[Path, str], list[tuple[int, str]]] = {}
    for file in dict.fromkeys(file for path in paths for file in _files(Path(path))):
        code, rest = _language_in(file.name, codes)
        groups.setdefault((file.parent, rest), []).append((codes.index(code) if code else 0, str(file)))
    if not groups:
        raise DataError(f"{', '.join(map(str, paths))} holds no files; put your corpora there")
    corpora: list[Corpus] = []
    for group in groups.values():
        sides, files = zip(*sorted(group), strict=True)
        corpora += [files] if sides == (0, 1) else [(file,) for file in files]
    return corpora


def is_reversed(file: str, codes: Sequence[str]) -> bool:
    """Does the name have the target before the source, as news.en-fr.tsv has for French to English?"""
    directions = _directions(Path(file).name)
    return len(codes) == 2 and (codes[1], codes[0]) in directions and tuple(codes) not in directions


def reason_to_skip(file: str, corpora: Sequence[Corpus], codes: Sequence[str]) -> str | None:
    """Why a file of plain text is not a corpus in these languages, if its name shows that."""
    path = Path(file)
    if _NOT_CORPORA.fullmatch(path.name.lower()):
        return "by its name it is not a corpus"
    if len(codes) == 2:
        for part in path.name.split("."):
            if len(_language_pair(part) - set(codes)) == 1:
                return f"by its name it holds {part}"
        return None
    other, rest = _language_in(path.name, sorted(_COMMON - set(codes)))
    if other and not _language_in(path.name, codes)[0]:
        neighbours = (Path(corpus[0]) for corpus in corpora if Path(corpus[0]).parent == path.parent)
        if any(_language_in(neighbour.name, codes) == (codes[0], rest) for neighbour in neighbours):
            return f"by its name it is the {other} side of a corpus"
    return None


def _language_in(name: str, codes: Sequence[str]) -> tuple[str | None, str]:
    """The last of these languages in a file's name, and the name with that language replaced by a slash."""
    if named_format(name):
        return None, name
    # A pair of languages, as in news.en-fr.tsv, names neither side.
    searched = ".".join("/" * len(part) if _language_pair(part) else part for part in name.split("."))
    for match in _DIRECTION.finditer(name.lower()):
        if len(codes) == 2 and {known_code(match[1]), known_code(match[2])} == set(codes):
            searched = searched[: match.start()] + "/" * (match.end(2) - match.start()) + searched[match.end(2) :]
            break
    # A whole part between dots, such as en-GB, comes before a word within a part, as in news_en.
    # In Doc-EN, the language is the last word, and not a region.
    tag, code_only = r"[A-Za-z]{2,3}(?:[-_][A-Z]{2}|[-_][A-Z][a-z]{3})?", r"[A-Za-z]{2,3}"
    for pattern in (r"[^.]+", *(rf"(?<![^._ -]){word}(?![^._ -])" for word in (tag, code_only))):
        for match in reversed(list(re.finditer(pattern, searched))):
            if (code := known_code(match[0])) in codes:
                return code, f"{name[: match.start()]}/{name[match.end() :]}"
    return None, name


def _language_pair(part: str) -> set[str]:
    """The two languages of a part of a name such as de-en, or none."""
    first, _, second = part.partition("-")
    is_pair = first != second and {first, second} <= _COMMON and second not in _ALSO_REGIONS
    return {first, second} if is_pair else set()


def _directions(name: str) -> list[tuple[str | None, str | None]]:
    return [(known_code(match[1]), known_code(match[2])) for match in _DIRECTION.finditer(name.lower())]


def _files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for name in sorted(os.listdir(path)):  # noqa: PTH208
            if not name.startswith((".", "~$")):  # Office keeps its lock files as ~$name
                yield from _files(path / name)
    elif path.exists():
        yield path
    else:
        raise UsageError(f"{path} does not exist; check the name")
