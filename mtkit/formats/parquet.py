"""Parquet, a batch of rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from io import RawIOBase
from itertools import islice
from typing import Any

from mtkit.errors import require
from mtkit.formats import tables
from mtkit.formats.document import Document, Unit, cells_or_skip

BATCH_ROWS = 5000  # rows read at once
BATCHES_PER_GROUP = 16  # batches written as one row group


def read(document: Document) -> Iterator[Unit]:
    arrow, parquet = require("pyarrow", "formats"), require("pyarrow.parquet", "formats")
    try:
        with document.path.open("rb") as stream:
            file = parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            names = _flatten(file.schema_arrow.empty_table()).column_names
            wanted = [names[column] for column in tables.named_columns(document, names)]
            for batch in file.iter_batches(BATCH_ROWS, columns=list(dict.fromkeys(wanted)), use_threads=False):
                table = _flatten(arrow.table(batch))
                columns = [table[name].cast(arrow.large_string()).fill_null("").to_pylist() for name in wanted]
                yield from (cells_or_skip(list(row), document.sides) for row in zip(*columns, strict=True))
    except (arrow.ArrowException, OSError, KeyError, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0][:150]
        raise document.error(f"cannot be read as Parquet with columns of text ({cause})") from None


def _flatten(table: Any) -> Any:
    """A struct `translation` gives the columns translation.fr and so on."""
    while (flatter := table.flatten()).column_names != table.column_names:
        table = flatter
    return table


def write(batches: Iterable[Sequence[Sequence[str]]], headings: Sequence[str], stream: RawIOBase) -> None:
    arrow, parquet = require("pyarrow", "formats"), require("pyarrow.parquet", "formats")
    schema = arrow.schema([(heading, arrow.string()) for heading in headings])
    parts = (arrow.table(list(map(list, zip(*batch, strict=True))), schema=schema) for batch in batches)
    with parquet.ParquetWriter(stream, schema, compression="zstd") as writer:
        while group := list(islice(parts, BATCHES_PER_GROUP)):
            writer.write_table(arrow.concat_tables(group))
