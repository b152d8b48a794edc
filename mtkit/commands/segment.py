import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.streams import Source
from mtkit.streams.files import check_outputs
from mtkit.streams.suffixes import PROSE_FORMATS, named_format
from mtkit.text.segmenting import segment_text
from mtkit.text.sentences import SentenceSplitter


def segment(
    language: Annotated[str, Argument(metavar="LANG", help="The text's language, such as fr.")],
    files: Annotated[list[str] | None, Argument(metavar="[INPUT]", help="A file; by default, standard input.")] = None,
    unwrap: Annotated[bool, Option("--unwrap", help="First rejoin hard-wrapped lines and hyphenated words.")] = False,
    paragraphs: Annotated[bool, Option("--paragraphs", help="Write an empty line after each paragraph.")] = False,
    abbreviations: Annotated[Path | None, Option(metavar="FILE", help="More abbreviations, one a line.")] = None,
    output: Annotated[list[str] | None, Option("--output", "-o", metavar="FILE", help="Write to this file.")] = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: o.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Split paragraphs, one a line, or an HTML, Markdown, DOCX or PDF file, into sentences, one a line.

    \b
    Examples:
      mtkit segment fr report.docx > report.fr
      pdftotext report.pdf - | mtkit segment fr --unwrap > report.fr
    """
    source = o.open_source(files, encoding, columns, shard)
    o.check_one_stdin([*source.files, str(abbreviations)])
    check_outputs([*(output or ["-"]), report], [*source.files, abbreviations])
    own = [line for (line,) in Source(abbreviations, columns=1).records()] if abbreviations else []
    splitter = SentenceSplitter(language, own)
    texts = None
    if len(source.files) == 1 and named_format(source.files[0]) in PROSE_FORMATS and columns is None and shard is None:
        from mtkit.formats.reading import read_paragraphs

        texts = read_paragraphs(source.files[0], encoding)
    shown = not quiet and bool(output or not sys.stdout.isatty())
    with o.workers(jobs, cluster) as workers, Bar("segment", source.size, enabled=shown) as bar:
        result = segment_text(
            splitter,
            source,
            output or (),
            unwrap=unwrap,
            paragraphs=paragraphs,
            texts=texts,
            workers=workers,
            progress=lambda so_far: bar.update(source.position, f"{so_far.read:,} read"),
        )
    o.conclude("segment", result, report, quiet)
