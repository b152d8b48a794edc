from typing import Annotated

from typer import Option

from mtkit.commands import options as o
from mtkit.commands.tokenize import LanguagesAndInput
from mtkit.text.tokens import Detokenizer, EachSide


def detokenize(
    words: LanguagesAndInput = None,
    moses: Annotated[bool, Option("--moses", help="Write exactly what sacremoses writes.")] = False,
    unescape: Annotated[
        bool | None,
        Option("--unescape/--no-unescape", help="Turn Moses's entities back into characters. On with --moses."),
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
    """Join tokens into ordinary text again.

    \b
    Examples:
      mtkit detokenize fr tokens.fr
      mtkit tokenize en --moses news.en | mtkit detokenize en --moses
    """
    languages, files = o.languages_and_files(words, 1, 2)
    step = EachSide([Detokenizer(code, moses, unescape) for code in languages])
    source = o.open_source(files, encoding, columns, shard)
    o.stream("detokenize", step, source, output, report=report, jobs=jobs, cluster=cluster, quiet=quiet)
