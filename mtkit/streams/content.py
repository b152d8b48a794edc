"""Check that the source and the target columns hold text, and not URLs, numbers or ids."""

import re
from collections.abc import Sequence

from mtkit.errors import DataError
from mtkit.streams.block import Block
from mtkit.streams.header import Header, find_header

_SAMPLE_ROWS = 200
_MIN_ROWS = 5  # fewer ordinary records could trigger some checks by accident
_URL = re.compile(r"(?:[a-z]+://|www\.)\S+")
# No letters; a list marker; or one ASCII token with a digit or with punctuation inside, as ids, keys and paths have.
_NOT_TEXT = re.compile(r"[\W\d_]+|\(?(?:[a-z]|[ivx]+)[.)]|(?=[!-~]*?(?:\d|\w[_./]\w))[!-~]+|" + _URL.pattern)


def check_headings(name: str, header: Header, sides: Sequence[int]) -> None:
    """Raise if the header names other columns than `sides` (counted from 0) as the source and the target."""
    for side in sides:
        if side not in header.sides:
            heading = header.headings[side][:40]
            problem = f"column {side + 1} is headed {heading!r}, which is not a language, source or target"
            raise DataError(f"{name}: {problem}; {_columns_advice(header.sides)}")


def check_no_swapped_header(block: Block, header: Header, files: int) -> None:
    """Raise at a later header that has the sides in the other order, as `cat en-fr.tsv fr-en.tsv` leaves it."""
    first, second = header.sides[:2]
    headings = list(header.headings)
    headings[first], headings[second] = headings[second], headings[first]
    rows = header._replace(headings=headings).rows(files)
    if headings == header.headings or not any(row in block.data for row in rows):
        return
    for index, line in enumerate(block.lines()):
        if line in rows:
            raise DataError(
                f"{block.location(index)}: a second header has the sides in the other order; join the files with "
                f"`mtkit gather`, or add --columns {block.columns} to read every line as it is"
            )


def check_not_csv(name: str, lines: Sequence[str]) -> None:
    """Raise if the header shows that these lines are a table with another delimiter than tab."""
    rows = [line for line in lines if line.strip()]
    for delimiter in ",;|":
        is_table = len(rows) > 1 and sum(delimiter in row for row in rows) > 0.9 * len(rows)
        if is_table and find_header([rows[0].split(delimiter)]):
            raise DataError(
                f"{name} is a table with {delimiter!r} between its columns; convert it to TSV "
                "with `mtkit convert --input-format csv`, or add --columns 1 to read it as text"
            )


def check_content(name: str, rows: Sequence[Sequence[str]], columns: int, sides: Sequence[int]) -> None:
    """Raise if one of the columns in `sides` holds no text while other columns do."""
    rows = [row for row in rows if len(row) == columns][:: len(rows) // _SAMPLE_ROWS + 1]
    rows = [row for row in rows if "".join(row).strip()]
    kinds = {side: kind for side in sides if (kind := _non_text_kind(rows, side))}
    if not kinds:
        return
    side, kind = next(iter(kinds.items()))
    problem = f"{name}: column {side + 1} holds {kind}, not text"
    texts = [column for column in range(columns) if _is_text(rows, column)]
    if len(sides) == 1 and texts:
        remedy = f"read column {texts[0] + 1} with --columns {texts[0] + 1},{side + 1}, or whole lines with --columns 1"
        raise DataError(f"{problem}; {remedy}")
    if len(texts) > 1 and (side == sides[0] or len(rows) >= _MIN_ROWS):
        longest = sorted(texts, key=lambda column: -sum(len(row[column]) for row in rows))
        raise DataError(
            f"{problem}; {_columns_advice(sorted(longest[:2]))}, or add --columns {columns} to read it as it is"
        )
    if (
        texts
        and side == sides[0]
        and len(rows) >= _MIN_ROWS
        and _match_ratio(rows, texts[0], re.compile(".+ .+")) > 0.5
    ):
        remedy = f"take the text with `cut -f {texts[0] + 1}`, or add --columns {columns} to read it as it is"
        raise DataError(f"{problem}; {remedy}")


def _columns_advice(columns: Sequence[int]) -> str:
    return f"choose the source and the target, as in --columns {columns[0] + 1},{columns[1] + 1}"


def _non_text_kind(rows: Sequence[Sequence[str]], column: int) -> str | None:
    """What a column holds, if it is clearly not text."""
    values = {row[column].strip() for row in rows} - {""}
    if not values:
        return "only empty cells" if len(rows) >= _MIN_ROWS else None
    if len(rows) >= _MIN_ROWS * len(values) and len(values) <= 20 and len(rows[0]) > 2:
        is_label = all(value.isascii() and " " not in value for value in values)
        if is_label and len(set(map(tuple, rows))) > len(rows) / 2:
            return "labels"
    if _match_ratio(rows, column, _NOT_TEXT) < 0.9:
        return None
    return "URLs" if _match_ratio(rows, column, _URL) > 0.5 else "numbers, ids or list markers"


def _is_text(rows: Sequence[Sequence[str]], column: int) -> bool:
    non_empty = sum(bool(row[column].strip()) for row in rows)
    return (
        non_empty > len(rows) / 2 and _match_ratio(rows, column, _NOT_TEXT) < 0.5 and not _non_text_kind(rows, column)
    )


def _match_ratio(rows: Sequence[Sequence[str]], column: int, pattern: re.Pattern[str]) -> float:
    """The fraction of a column's non-empty cells that match."""
    cells = [cell for row in rows if (cell := row[column].strip())]
    return sum(bool(pattern.fullmatch(cell)) for cell in cells) / max(1, len(cells))
