from pathlib import Path
from typing import Annotated

from typer import Argument

from mtkit.commands import options as o
from mtkit.text.subwords.steps import Decode


def decode(
    model: Annotated[Path, Argument(metavar="MODEL", help="A SentencePiece model or subword-nmt's codes.")],
    files: o.Input = None,
    output: o.Output = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: o.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Join subwords into text. Of pairs, both sides are joined.

    \b
    Example:
      mtkit decode joint.model output.pieces > output.en
    """
    step = Decode(model)
    source = o.open_source(files, encoding, columns, shard)
    o.stream("decode", step, source, output, report=report, jobs=jobs, cluster=cluster, quiet=quiet, also_read=[model])
