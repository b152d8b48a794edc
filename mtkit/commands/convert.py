import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.formats import convert as library
from mtkit.formats.document import Choices
from mtkit.formats.reading import FORMATS
from mtkit.streams.files import check_outputs
from mtkit.streams.suffixes import WRITTEN_FORMATS


def convert(
    files: Annotated[
        list[str] | None,
        Argument(metavar="[FILE]", help="One file or - for standard input; two for SGML or the sides of a corpus."),
    ] = None,
    langs: Annotated[
        str | None, Option(metavar="fr,en", help="The source and the target, or one language alone.")
    ] = None,
    to: Annotated[
        str | None,
        Option(
            "--format",
            metavar="NAME",
            help=f"Write {', '.join(WRITTEN_FORMATS)}. By default, the suffix of -o, or tsv.",
        ),
    ] = None,
    kind: Annotated[
        str | None,
        Option("--input-format", metavar="NAME", help=f"Read {', '.join(FORMATS)} or tsv, whatever the file's name."),
    ] = None,
    fields: Annotated[
        str | None, Option(metavar="A,B", help="Tables: source, target and further columns, by heading or number.")
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Tables: whether the first row is a header.")
    ] = None,
    delimiter: Annotated[str | None, Option(metavar="C", help="CSV: the character between cells, or tab.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="XLSX: the sheet to read.")] = None,
    translation: Annotated[
        str | None, Option(metavar="NAME", help="WMT: the translator or system whose text to take.")
    ] = None,
    output: o.Output = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.IgnoredJobs = None,
    shard: Annotated[str | None, o.no_shard("a document cannot be read from its middle")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Turn TMX, XLIFF, PO, MO, WMT SGML and XML, CSV, XLSX, JSON Lines, Parquet, SRT, WebVTT, HTML, Markdown,
    DOCX or PDF into records, or records into TMX, CSV, JSON Lines or Parquet.

    \b
    Example:
      mtkit convert memory.tmx --langs fr,en -o corpus.tsv
      mtkit convert corpus.tsv --langs fr,en --format tmx > memory.tmx
    """
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    choices = Choices(_items(langs), encoding, _items(fields), header, delimiter, sheet, translation)
    check_outputs([*(output or ()), report], files or ["-"])
    size = Path(files[0]).stat().st_size if files and Path(files[0]).is_file() else None
    with Bar("convert", size, enabled=not quiet and bool(output or not sys.stdout.isatty())) as bar:
        result = library.convert(
            files or (),
            output or (),
            to=to,
            kind=kind and kind.lower(),
            columns=columns,
            choices=choices,
            progress=lambda so_far, position: bar.update(position, f"{so_far.read:,} read"),
        )
    o.conclude("convert", result, report, quiet)


def _items(text: str | None) -> tuple[str, ...]:
    return tuple(map(str.strip, text.split(","))) if text else ()
