"""Open the file of a glossary or a translation memory, and verify its languages."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.formats.convert import open_records
from mtkit.formats.document import Choices
from mtkit.streams import Report, Source
from mtkit.streams.files import FilePath, scratch
from mtkit.terminology import store
from mtkit.terminology.glossary import Glossary
from mtkit.terminology.memory import Memory, write_index
from mtkit.text.languages import known_code

SAMPLE_PAIRS = 300
MIN_SAMPLE_WORDS = 30  # fewer cannot show that a column is in a third language


def open_glossary(file: FilePath | Mapping[str, str], languages: Sequence[str] = ()) -> Glossary:
    """`languages` are the source and the target. Without them, the file's own are taken, in its order."""
    if isinstance(file, Mapping):
        if not all(isinstance(term, str) for entry in file.items() for term in entry):
            raise UsageError("--glossary must map each source term to one target term, both strings")
        return Glossary(file.items(), _codes(languages or ("", "")))
    folder = _stored(os.fspath(file), tuple(languages), "glossary")
    return Glossary(store.PairTable(folder), store.description_of(folder).languages)


def open_memory(file: FilePath, languages: Sequence[str] = ()) -> Memory:
    return Memory(_stored(os.fspath(file), tuple(languages), "memory"))


def _stored(name: str, languages: tuple[str, ...], kind: str) -> Path:
    path = Path(name)
    if path.is_dir() or not path.exists():
        raise UsageError(f"the {kind} {name} {'is a folder' if path.is_dir() else 'does not exist'}; name a file")
    key = [kind, "".join(path.suffixes), *languages]
    if path.is_file():
        return store.cached(path, str(path.resolve()), key, partial(_build, name, languages, kind))
    with scratch() as folder, path.open("rb") as pipe:  # it is read more than once
        copy = folder / path.name
        with copy.open("wb") as output:
            shutil.copyfileobj(pipe, output)
        return store.cached(copy, name, key, partial(_build, str(copy), languages, kind))


def _build(name: str, languages: tuple[str, ...], kind: str, folder: Path) -> store.Description:
    report = Report()
    try:
        with open_records(name, Choices(languages), report) as (document, records):
            count = store.write_pairs(folder, (record for record in records if _is_pair(record, document.sides)))
    except (DataError, UsageError) as error:
        if "--" not in error.args[0]:
            raise
        raise DataError(f"{error.args[0]} (in `mtkit convert`, whose TSV can then be the {kind})") from None
    if not count:
        raise DataError(f"the {kind} {name} has no pairs; each entry needs a source and a target")
    languages = languages or document.langs
    if not languages or not _states_languages(name):
        languages = _identified(name, store.PairTable(folder), languages)
    if kind == "memory":
        write_index(folder)
    return store.Description(_codes(languages))


def _codes(languages: Sequence[str]) -> tuple[str, str]:
    source, target = (language and (known_code(language) or language) for language in languages)
    return source, target


def _is_pair(record: Sequence[str], sides: int) -> bool:
    return sides == 2 and bool(record[0].strip() and record[1].strip())


def _states_languages(name: str) -> bool:
    with suppress(MtkitError), open_records(name, Choices(), Report()) as (document, records):
        next(records, None)
        return bool(document.langs)
    return True  # it has more than two


def _identified(name: str, pairs: store.PairTable, expected: tuple[str, ...]) -> tuple[str, ...]:
    """The languages of the columns. Terms are too short to identify one by one, so a sample of each is joined."""
    from mtkit.filters.langid.identifier import labels_for, load_identifier
    from mtkit.filters.langid.steps import label_codes

    sample = [pairs[index] for index in range(0, len(pairs), len(pairs) // SAMPLE_PAIRS + 1)]
    sample = [pair for pair in sample if pair[0].lower() != pair[1].lower()]  # not names that stay as they are
    if not sample:
        return expected or ("", "")
    columns = tuple(" ".join(" ".join(column).split())[:20_000] for column in zip(*sample, strict=True))
    (block,) = Source.of([columns]).blocks()
    identifier = load_identifier()
    best = [identifier.guess(block, side).best[0] for side in (0, 1)]
    found = [str(label_codes(identifier)[label]) for label in best]
    if not expected:
        enough = min(len(column.split()) for column in columns) >= MIN_SAMPLE_WORDS
        return tuple(found) if enough else ("", "")
    codes = [known_code(language) for language in expected]
    remedy = f"if it is {' to '.join(expected)}, name those languages in a header row"
    if codes[0] != codes[1] and found == codes[::-1]:
        raise DataError(
            f"{name} is {found[0]} to {found[1]}, the other way; swap its columns, or name them in a header"
        )
    for side, column in enumerate(columns):
        with suppress(UsageError):  # the identifier does not know the language
            is_foreign = identifier.guess(block, side, labels_for(identifier, expected[side])).foreign[0]
            is_other_side = found[side] == codes[1 - side] != found[1 - side]
            if is_foreign and (is_other_side or len(column.split()) >= MIN_SAMPLE_WORDS):
                raise DataError(f"{name}: column {side + 1} looks like {found[side]}, not {expected[side]}; {remedy}")
    return expected
