from typing import Annotated, Literal

from typer import Option

from mtkit.commands import options as o
from mtkit.streams.files import check_outputs
from mtkit.text.subwords import SpmTrainer
from mtkit.text.subwords.model import check_model_path


def spm_train(
    output: o.ModelFile,
    files: o.Input = None,
    vocab_size: Annotated[
        int, Option(metavar="N", min=1, max=10**7, help="Vocabulary size; a small text may give fewer pieces.")
    ] = SpmTrainer.vocab_size,
    kind: Annotated[
        Literal["bpe", "unigram"], Option("--type", "--model-type", help="The subword algorithm.")
    ] = SpmTrainer.kind,
    symbol: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Reserve a string, such as <2fr>, as one piece; repeatable.")
    ] = None,
    character_coverage: Annotated[
        float, Option(metavar="SHARE", help="Share of the text's characters that the vocabulary covers.")
    ] = SpmTrainer.coverage,
    nfkc: Annotated[
        bool, Option("--nfkc", help="Normalise to NFKC, and collapse white space; decoding cannot undo it.")
    ] = False,
    sample_mb: Annotated[
        float | None,
        Option(metavar="MB", help="Learn from this much text, drawn at random. By default 100, or 32 for unigram."),
    ] = None,
    seed: o.Seed = SpmTrainer.seed,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.IgnoredJobs = None,
    shard: Annotated[str | None, o.no_shard("one model is learnt from all the text")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Learn one SentencePiece model from both sides. Text that it encodes decodes to exactly itself.

    \b
    Example:
      mtkit spm-train train.tsv -o joint.model --vocab-size 8000
    """
    trainer = SpmTrainer(
        vocab_size, kind, symbol or (), coverage=character_coverage, nfkc=nfkc, sample=sample_mb, seed=seed
    )
    source = o.open_source(files, encoding, columns)
    check_model_path(output)
    check_outputs([output, report], source.files)
    model, result = trainer.learn(o.blocks_with_progress("spm-train", source, quiet))
    model.save(output)
    o.conclude("spm-train", result, report, quiet)
