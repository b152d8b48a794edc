from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.streams import Source
from mtkit.text.tokens import EachSide, Tokenizer

LanguagesAndInput = Annotated[
    list[str] | None,
    Argument(metavar="LANG [LANG] [INPUT]", help="One language for text, two for pairs; then the input."),
]


def tokenize(
    words: LanguagesAndInput = None,
    moses: Annotated[bool, Option("--moses", help="Write exactly what sacremoses writes.")] = False,
    escape: Annotated[
        bool | None,
        Option("--escape/--no-escape", help="Write & | < > ' \" [ ] as entities. On with --moses."),
    ] = None,
    aggressive_hyphens: Annotated[
        bool, Option("--aggressive-hyphens", "--aggressive-dash-splits", "-a", help="Write a-b as a @-@ b.")
    ] = False,
    protected: Annotated[
        str | None,
        Option(
            "--protected-patterns",
            "--protected",
            "-p",
            metavar="FILE",
            help="Do not split matches of these regular expressions, one per line; or :basic: or :web:.",
        ),
    ] = None,
    prefixes: Annotated[
        Path | None,
        Option("--prefixes", metavar="FILE", help="Use this Moses non-breaking prefix file, not the language's."),
    ] = None,
    output: o.Output = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: o.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Split punctuation from words as Moses does, keeping addresses, placeholders and tags whole.

    \b
    Examples:
      mtkit tokenize fr en corpus.tsv -o tokens.tsv
      mtkit tokenize en --moses -a < news.en
    """
    languages, files = o.languages_and_files(words, 1, 2)
    patterns = []
    if protected:
        patterns = [protected] if protected in (":basic:", ":web:") else _lines(protected)
    own_prefixes = _lines(prefixes) if prefixes else None
    step = EachSide([Tokenizer(code, moses, escape, aggressive_hyphens, patterns, own_prefixes) for code in languages])
    source = o.open_source(files, encoding, columns, shard)
    lists = [file for file in (protected, prefixes) if file]
    o.stream("tokenize", step, source, output, report=report, jobs=jobs, cluster=cluster, quiet=quiet, also_read=lists)


def _lines(file: str | Path) -> list[str]:
    return [line.strip() for (line,) in Source(file, columns=1).records()]
