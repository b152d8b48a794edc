from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.commands.models import Device
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.filters.pairs.sample import MAX_PAIRS, MIN_PAIRS
from mtkit.streams.files import FilePath, check_outputs


def pair_train(
    words: Annotated[
        list[str], Argument(metavar="LANG LANG [INPUT]", help="The two languages, then one file or two sides.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model to write.")],
    with_models: Annotated[
        list[str] | None,
        Option(
            "--with",
            metavar="MODEL",
            help="A translation model or sentence embeddings, to score doubtful pairs again. May be repeated.",
        ),
    ] = None,
    device: Device = "auto",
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
        int | None,
        Option("--jobs", "-j", metavar="N", min=1, max=1024, help="Workers for Bicleaner, or threads for --with."),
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
    if with_models and backend == "bicleaner":
        raise UsageError("--with is for mtkit's own classifier; leave out --backend bicleaner")
    if str(output) == "-":
        raise UsageError("the model cannot go to standard output; name a file with -o")
    read: list[FilePath] = [*source.files, *(file for name in with_models or () for file in Path(name).glob("*"))]
    check_outputs([None if backend == "bicleaner" and output.is_dir() else output, report], read)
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
            from mtkit.inference.options import RuntimeOptions
            from mtkit.recipes.pair_scoring import open_feature_model

            runtime = RuntimeOptions(device, threads=jobs)
            models = [open_feature_model(name, languages, runtime) for name in with_models or ()]
            model, result = train_pair_model(
                source, languages, seed=seed, max_pairs=max_pairs, feature_models=models, progress=progress
            )
            model.save(output)
    o.conclude("pair-train", result, report, quiet)
