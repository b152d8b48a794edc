from collections import Counter
from dataclasses import asdict
from typing import Annotated, Literal

from typer import Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.lexicon.word2vec import TokenizedSentences, VectorTrainer, check_path
from mtkit.streams import Report
from mtkit.streams.files import check_outputs
from mtkit.streams.replay import replayable


def embed_train(
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="A .vec file to write, or a .bin file for fastText.")
    ],
    files: o.Input = None,
    kind: Annotated[
        Literal["word2vec", "fasttext"], Option("--type", help="fastText also uses character n-grams.")
    ] = VectorTrainer.kind,
    dimensions: Annotated[
        int | None, Option("--dimensions", "--dim", metavar="N", min=2, max=4096, help="Size of the vectors.")
    ] = None,
    window: Annotated[int | None, Option(metavar="N", min=1, max=1000, help="Words of context on each side.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", min=1, max=10_000, help="Passes over the text.")] = None,
    min_count: Annotated[int | None, Option(metavar="N", min=1, help="Minimum frequency of a word.")] = None,
    negatives: Annotated[
        int, Option(metavar="N", min=1, max=1000, help="Number of negative samples.")
    ] = VectorTrainer.negatives,
    subsample: Annotated[
        float | None,
        Option(metavar="SHARE", min=0, max=0.5, help="Subsampling threshold for frequent words; 0 disables it."),
    ] = None,
    max_words: Annotated[
        int, Option(metavar="N", min=2, help="Keep only the N most frequent words.")
    ] = VectorTrainer.max_words,
    lowercase: Annotated[bool, Option("--lowercase", help="Lower-case the text first.")] = False,
    threads: Annotated[
        int, Option(metavar="N", min=1, max=256, help="More than 1 is faster, but the result is not reproducible.")
    ] = VectorTrainer.threads,
    seed: o.Seed = VectorTrainer.seed,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.IgnoredJobs = None,
    quiet: o.Quiet = False,
) -> None:
    """Learn word vectors from tokenised text. Default settings depend on the size of the text.

    \b
    Example:
      mtkit tokenize fr news.fr | mtkit embed-train --lowercase -o fr.vec
    """
    trainer = VectorTrainer(
        kind=kind,
        dimensions=dimensions,
        window=window,
        epochs=epochs,
        min_count=min_count,
        negatives=negatives,
        subsample=subsample,
        max_words=max_words,
        threads=threads,
        seed=seed,
    )
    source = o.open_source(files, encoding, columns)
    check_path(output, kind)
    check_outputs([output, report], source.files)
    with replayable(source) as replay, Bar("embed-train", 1, enabled=not quiet) as bar:
        text = TokenizedSentences(replay, lowercase)
        trained = trainer.train(text, bar.update)
    trained.save("/dev/stdout" if output == "-" else output)

    result = Report(text.records, text.records - text.empty, Counter(empty=text.empty))
    result.settings = {"input": source.files, "lowercase": lowercase, **asdict(trained.settings)}
    result.details = {"tokens": trained.tokens, "words": len(trained.vectors), "coverage": trained.coverage}
    result.notes = [
        f"{len(trained.vectors):,} words of {trained.vectors.dimensions} dimensions, which cover "
        f"{trained.coverage:.1%} of {trained.tokens:,} tokens; {trained.settings.epochs} epochs"
    ]
    if text.sides == 2:
        result.notes.append("learnt from both sides together; for one language, pass one column with `cut -f`")
    o.conclude("embed-train", result, report, quiet)
