"""Join corpora of any format and width into one stream of plain pairs, or of plain text."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mtkit.errors import DataError, UsageError
from mtkit.filters.shape import drop_lone_sources
from mtkit.formats.document import Choices
from mtkit.formats.reading import named_format, reading
from mtkit.streams import Block, Filter, Outcome, Report, Sink, Source
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.runner import outcomes, survivors
from mtkit.text.languages import known_code, language_code

Corpus = tuple[str, ...]  # one file, or two sides


def find_corpora(paths: Sequence[FilePath], languages: Sequence[str]) -> list[Corpus]:
    """These files, and those within these folders by name. Two that differ only in their language are sides."""
    codes = list(map(language_code, languages))
    if len(codes) not in (1, 2) or len(set(codes)) < len(codes):
        raise UsageError("--langs takes one language or two different ones, as in --langs fr,en")
    groups: dict[tuple[Path, str], list[tuple[int, str]]] = {}
    for file in dict.fromkeys(file for path in paths for file in _files(Path(path))):
        parts, side = file.name.split("."), 0
        named = [index for index, part in enumerate(parts) if index and known_code(part) in codes]
        if named and not named_format(str(file)):
            side = codes.index(language_code(parts[named[-1]]))
            parts[named[-1]] = "/"  # which no name holds
        groups.setdefault((file.parent, ".".join(parts)), []).append((side, str(file)))
    if not groups:
        raise DataError(f"{', '.join(map(str, paths))} holds no files; put your corpora there")
    corpora: list[Corpus] = []
    for group in groups.values():
        sides, files = zip(*sorted(group), strict=True)
        corpora += [files] if sides == (0, 1) else [(file,) for file in files]
    return corpora


def gather(
    corpora: Sequence[Corpus],
    languages: Sequence[str],
    output: Sequence[FilePath] = (),
    *,
    encoding: str | None = None,
    progress: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Write each corpus in turn, with a column for each language. `details["files"]` counts the records of each."""
    sink, total = Sink(*output), Report(settings={"langs": list(languages)}, details={"files": {}})
    check_outputs(sink.files, [file for corpus in corpora for file in corpus])
    sink.check(len(languages))
    with sink:
        for corpus in corpora:
            own, name = Report(), " and ".join(corpus)
            read = _converted if named_format(corpus[0]) else _plain
            for data in read(corpus, Choices(tuple(languages), encoding), own):
                sink.write(data)
                progress(Report(total.read + own.read))
            own.settings["input"] = list(corpus)
            total.add(own)
            total.details["files"][name] = own.written
            total.notes += [f"{name}: {note}" for note in own.notes + ["no records"] * (not own.written)]
            total.warnings += _doubts(corpus, corpora, languages)
    return total


def _doubts(corpus: Corpus, corpora: Sequence[Corpus], languages: Sequence[str]) -> list[str]:
    """A plain file is taken as it stands, whatever its name says of its languages."""
    file, codes = Path(corpus[0]), list(map(language_code, languages))
    if len(corpus) == 2 or named_format(corpus[0]):
        return []
    if len(codes) == 2 and re.search(rf"(?<![a-z]){codes[1]}[-_2]{codes[0]}(?![a-z])", file.name.lower()):
        return [f"{file} is read as {codes[0]} TAB {codes[1]}, against its name; if that is wrong, swap its columns"]
    if len(codes) == 1 and len(file.suffix) == 3 and known_code(file.suffix[1:]) not in (None, *codes):
        own = file.with_suffix(f".{codes[0]}")
        if (str(own),) in corpora:
            return [f"{file} is read as {codes[0]}, like {own}; if it is in another language, leave it out"]
    return []


def _files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for name in sorted(os.listdir(path)):  # noqa: PTH208
            if not name.startswith("."):
                yield from _files(path / name)
    elif path.exists():
        yield path
    else:
        raise UsageError(f"{path} does not exist; check the name")


def _converted(corpus: Corpus, choices: Choices, report: Report) -> Iterator[bytes]:
    with reading(corpus, None, choices, report) as (_, records):
        for block in Source.of(record[: len(choices.langs)] for record in records).blocks():
            report.written += len(block)
            yield block.data


def _plain(corpus: Corpus, choices: Choices, report: Report) -> Iterator[bytes]:
    source = Source(*corpus, encoding=choices.encoding)
    for block, outcome in outcomes(_Sides(source.name, choices.langs), source, report, 1):
        yield survivors(block, outcome)


@dataclass
class _Sides(Filter):
    """Leaves only source and target, so that corpora of different widths can be joined."""

    name: str
    languages: Sequence[str]

    def start(self, columns: int) -> None:
        if columns == 1 and len(self.languages) == 2:
            names = " and ".join(f"NAME.{language}" for language in self.languages)
            raise DataError(f"{self.name} holds no pairs; give source TAB target, or two files named {names}")
        if columns > 1 and len(self.languages) == 1:
            raise DataError(f"{self.name} has {columns} columns, not text in one language; choose one with cut")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_lone_sources(block, outcome)
        outcome.drop(block.widths > block.columns, "extra-column")
        if block.columns > 2:
            outcome.data = b"".join(b"%b\t%b\n" % pair for pair in zip(block.cells(0), block.cells(1), strict=True))
        elif block.columns == 1:  # there a tab is white space, but the next command must see one column too
            outcome.data = block.data.replace(b"\t", b" ")
