from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.filters.pairs.sample import MAX_PAIRS, MIN_PAIRS
from mtkit.streams.files import check_outputs


def pair_train(
    words: Annotated[
        list[str], Argument(metavar="LANG LANG [INPUT]", help="The two languages, then one file or two sides.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model to write.")],
    max_pairs: Annotated[
        int, Option(metavar="N", min=MIN_PAIRS, help="Learn from a sample of at most N pairs.")
    ] = MAX_PAIRS,
    backend: Annotated[
        Literal["native", "bicleaner"], Option(help="bicleaner writes a folder: a Bicleaner language pack.")
    ] = "native",
    classifier: Annotated[
        Literal["extra_trees", "random_forest", "adaboost"] | None,
        Option(help="Bicleaner's classifier; by default, extra_trees."),
    ] = None,
    seed: o.Seed = 1,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: Annotated[
        int | None, Option("--jobs", "-j", metavar="N", min=1, max=1024, help="Bicleaner's workers.")
    ] = None,
    shard: Annotated[str | None, o.no_shard("one model is learnt from all the pairs")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Train a classifier that separates translations from noise, on a clean corpus or on the noisy one itself.

    \b
    Example:
      mtkit pair-train fr en crawl.tsv -o fr-en.pairs
    """
    languages, files = o.languages_and_files(words, 2, 2)
    source = o.open_source(files, encoding, columns)
    if classifier and backend != "bicleaner":
        raise UsageError("--classifier is Bicleaner's; add --backend bicleaner")
    if str(output) == "-":
        raise UsageError("the model cannot go to standard output; name a file with -o")
    check_outputs([None if backend == "bicleaner" and output.is_dir() else output, report], source.files)
    with Bar("pair-train", enabled=not quiet) as bar:

        def progress(stage: str) -> None:
            bar.update(0, stage)

        if backend == "bicleaner":
            from mtkit.filters.pairs.bicleaner.training import train_pack

            result = train_pack(
                source, languages, output, classifier, seed=seed, max_pairs=max_pairs, workers=jobs, progress=progress
            )
        else:
            from mtkit.filters.pairs.training import train_pair_model

            model, result = train_pair_model(source, languages, seed=seed, max_pairs=max_pairs, progress=progress)
            model.save(output)
    o.conclude("pair-train", result, report, quiet)
