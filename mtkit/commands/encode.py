from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.text.subwords.steps import Encode


def encode(
    model: Annotated[Path, Argument(metavar="MODEL", help="A SentencePiece model or subword-nmt's codes.")],
    files: o.Input = None,
    dropout: Annotated[
        float, Option(metavar="P", min=0, max=1, help="BPE-dropout: skip merges or pieces with this probability.")
    ] = 0.0,
    seed: o.Seed = 1,
    merges: Annotated[int | None, Option(metavar="N", min=0, help="BPE codes only: use the first N merges.")] = None,
    vocabulary: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="BPE codes only: split pieces that are not in this file; repeat it for two sides."),
    ] = None,
    vocabulary_threshold: Annotated[
        int, Option(metavar="N", min=0, help="Also split pieces whose count in the vocabulary is below N.")
    ] = 0,
    glossary: Annotated[
        list[str] | None,
        Option(metavar="REGEX", help="BPE codes only: keep what matches as one piece; repeatable."),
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
    """Split text into subwords, as SentencePiece or subword-nmt would. Of pairs, both sides are split.

    \b
    Example:
      mtkit encode joint.model train.tsv -o train.pieces.fr -o train.pieces.en
    """
    vocabularies = vocabulary or []
    step = Encode(model, dropout, seed, merges, vocabularies, vocabulary_threshold, glossary or [])
    source = o.open_source(files, encoding, columns, shard)
    also_read = [model, *vocabularies]
    o.stream(
        "encode", step, source, output, report=report, jobs=jobs, cluster=cluster, quiet=quiet, also_read=also_read
    )
