from pathlib import Path
from typing import Annotated

from typer import Option

from mtkit.commands import options as o
from mtkit.streams.files import check_outputs
from mtkit.text.subwords import BpeTrainer
from mtkit.text.subwords.model import check_model_path


def bpe_train(
    output: o.ModelFile,
    files: o.Input = None,
    merges: Annotated[
        int, Option(metavar="N", min=1, max=10**9, help="Number of merge operations.")
    ] = BpeTrainer.merges,
    min_frequency: Annotated[
        int, Option(metavar="N", min=1, help="Minimum frequency of a pair of symbols to be merged.")
    ] = BpeTrainer.min_frequency,
    write_vocabulary: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Write subword counts, for encode --vocabulary; repeat it for two sides."),
    ] = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.IgnoredJobs = None,
    shard: Annotated[str | None, o.no_shard("one model is learnt from all the text")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Learn subword-nmt's merges from both sides of tokenised text.

    \b
    Example:
      mtkit bpe-train tokens.tsv -o joint.codes --merges 40000
    """
    source = o.open_source(files, encoding, columns)
    vocabularies = write_vocabulary or []
    check_model_path(output)
    check_outputs([output, report, *vocabularies], source.files)
    model, result = BpeTrainer(merges, min_frequency).learn(
        o.blocks_with_progress("bpe-train", source, quiet), vocabularies
    )
    model.save(output)
    o.conclude("bpe-train", result, report, quiet)
