"""Give the server's own glossaries and translation memories to the directions that they are for."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.filters.terminology import open_glossary, open_memory
from mtkit.server.languages import base_language
from mtkit.server.registry import Direction, Registry
from mtkit.terminology.glossary import Glossary
from mtkit.terminology.memory import Memory

MAX_TRIED_DIRECTIONS = 100  # a file with many languages is read once for each direction

_OPENERS: dict[str, Callable[..., Glossary | Memory]] = {"glossary": open_glossary, "memory": open_memory}

Kind = Literal["glossary", "memory"]


def add_terminology(registry: Registry, glossaries: Sequence[str] = (), memories: Sequence[str] = ()) -> list[str]:
    """Call this before the first translation. The result has a line for each file, with its directions."""
    directions, notes = list(registry.directions()), []
    files: list[tuple[Kind, Sequence[str]]] = [("glossary", glossaries), ("memory", memories)]
    for kind, names in files:
        for file in names:
            used = _attach(kind, file, directions)
            notes.append(f"the {kind} {file} is for {', '.join(f'{one.source} to {one.target}' for one in used)}")
    return notes


def _attach(kind: Kind, file: str, directions: list[Direction]) -> list[Direction]:
    used = []
    for direction in _candidates(kind, file, directions):
        translator = direction.translator
        try:
            opened = _OPENERS[kind](file, translator.languages)
        except MtkitError:
            if len(directions) == 1:
                raise
            continue  # the file has nothing for this direction
        if getattr(translator, kind) is not None:
            raise UsageError(f"{file} is a second {kind} for {direction.source} to {direction.target}; join the two")
        setattr(translator, kind, opened)
        used.append(direction)
    if not used:
        raise DataError(f"the {kind} {file} has no entries for any model's languages; check it with `mtkit convert`")
    return used


def _candidates(kind: Kind, file: str, directions: list[Direction]) -> list[Direction]:
    if len(directions) == 1:
        return directions
    with suppress(DataError):  # it has more than two languages
        languages = set(_OPENERS[kind](file).languages)
        if "" in languages:
            raise UsageError(f"{file} does not state its languages; name them in a header row, such as `en,fr`")
        return [one for one in directions if {base_language(one.source), base_language(one.target)} == languages]
    if len(directions) > MAX_TRIED_DIRECTIONS:
        raise UsageError(f"{file} has to be read for each direction, and there are many; add --from and --to")
    return directions
