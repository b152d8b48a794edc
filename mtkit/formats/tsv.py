"""TSV read as a table: a header sets the sides by language, and a spreadsheet's quoting is removed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mtkit.errors import MtkitError
from mtkit.formats import tables
from mtkit.formats.document import Choices, Document
from mtkit.formats.headings import TEXT, heading_meaning
from mtkit.formats.sides import base_language
from mtkit.streams import Source
from mtkit.streams.columns import Columns
from mtkit.streams.header import WORDS_NOT_CODES, Header, find_header, side_name
from mtkit.streams.quoting import QuotingError


class TsvSource(Source):
    """Once reading has begun, `document.langs` holds the languages of the sides, where they are known."""

    def __init__(self, files: Sequence[str], choices: Choices, columns: Columns | None = None) -> None:
        super().__init__(*files, encoding=choices.encoding, columns=columns)
        self.document = Document(self.name, Path(self.files[0]), choices, len(choices.langs) or 2, choices.langs)

    def read_header(self, rows: Sequence[Sequence[str]], columns: int) -> Header | None:
        requested = self.document.choices.langs
        header = find_header(rows, self._side_name)
        if header and len(requested) != 1:
            meanings = {column: self._side_name(header.headings[column]) for column in header.sides}
            if not self.chosen:
                source, target = tables.side_columns(self.document, header.headings, meanings)
                self.columns = (source + 1, target + 1)
            assert self.chosen
            self.document.langs = requested or tables.languages_of([meanings.get(side - 1) for side in self.chosen])
        return header

    def _side_name(self, heading: str) -> str | None:
        """Like `side_name`, but also recognises regions and any requested language."""
        requested = self.document.choices.langs
        name, tag = side_name(heading), heading_meaning(heading, requested)
        is_requested = (
            tag and base_language(tag) in map(base_language, requested) and heading.strip() not in WORDS_NOT_CODES
        )
        return tag if is_requested or (name and tag and tag != TEXT) else name


def is_quoted(source: TsvSource) -> bool:
    """Is this one file whose first block shows a spreadsheet's quoting?"""
    if len(source.files) > 1 or source.files[0] == "-" or not Path(source.files[0]).is_file():
        return False
    try:
        next(source.unchecked_blocks(), None)
    except MtkitError as error:
        return isinstance(error, QuotingError)  # any other error is raised again when the file is read
    return False


def quoted_choices(source: TsvSource) -> Choices:
    """The options with which the CSV reader reads a file that `is_quoted`."""
    choices = replace(source.document.choices, delimiter="\t", header=True if source.header else None)
    return with_chosen_columns(choices, source.columns)


def with_chosen_columns(choices: Choices, columns: Columns | None) -> Choices:
    """For a table, `--columns 3,4` means `--fields 3,4`."""
    if columns is None or isinstance(columns, int) or choices.fields:
        return choices
    return replace(choices, fields=tuple(map(str, columns)))
