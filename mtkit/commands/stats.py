import json
from pathlib import Path
from typing import Annotated

from typer import Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.display.stats import as_html, as_text
from mtkit.filters.stats import corpus_stats
from mtkit.streams import Sink
from mtkit.streams.files import check_outputs, write_text


def stats(
    files: o.Input = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page with plots.")] = None,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="Write to this file.")] = "-",
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    shard: Annotated[str | None, o.no_shard("types and duplicates cannot be added up over parts")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Describe a corpus: sizes, lengths, duplicates, languages, and what clean would change.

    \b
    Example:
      mtkit stats corpus.tsv --html corpus.html
    """
    source = o.open_source(files, encoding, columns)
    check_outputs([output, html], source.files)
    with Bar("stats", source.size, enabled=not quiet) as bar:
        found = corpus_stats(source, jobs, lambda so_far: bar.update(source.position, f"{so_far.read:,} read"))
    if html:
        write_text(html, as_html(found, " and ".join(Path(name).name for name in source.name.split(" and "))))
    with Sink(output) as sink:
        sink.write((json.dumps(found, indent=2) + "\n" if as_json else as_text(found)).encode())
