from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import JobError, UsageError
from mtkit.streams.files import check_outputs


def embed_map(
    source: Annotated[str, Argument(metavar="SOURCE", help="One language's vectors, as .vec or fastText .bin.")],
    target: Annotated[str, Argument(metavar="TARGET", help="The other language's.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for mapped vectors and a dictionary.")
    ],
    start: Annotated[
        Literal["auto", "identical", "unsupervised"],
        Option(help="Seed dictionary: identical words, unsupervised, or whichever works better."),
    ] = "auto",
    dictionary: Annotated[
        str | None, Option(metavar="FILE", help="Use these word pairs as the seed dictionary.")
    ] = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Report precision at 1 on these word pairs.")] = None,
    text: Annotated[
        bool, Option("--text", help="SOURCE and TARGET are tokenised texts; this works far better for small corpora.")
    ] = False,
    lowercase: Annotated[bool, Option("--lowercase", help="With --text: lower-case it first.")] = False,
    spelling: Annotated[
        bool, Option("--spelling/--no-spelling", help="In the dictionary, prefer words with similar spelling.")
    ] = True,
    max_words: Annotated[int, Option(metavar="N", min=2, help="Read at most N vectors from each file.")] = 200_000,
    entries: Annotated[int, Option(metavar="N", min=1, help="Translate the N most frequent words.")] = 20_000,
    seed: o.Seed = 1,
    report: o.ReportFile = None,
    jobs: o.IgnoredJobs = None,
    quiet: o.Quiet = False,
) -> None:
    """Map two languages' word vectors into one space, and induce a dictionary. A failed mapping gives status 1.

    \b
    Examples:
      mtkit embed-map fr.vec en.vec -o mapped --test fr-en.txt
      mtkit embed-map --text tokens.fr tokens.en --lowercase -o mapped
    """
    from mtkit.lexicon.mapping_job import REPORT, MappingOptions, map_files

    options = MappingOptions(
        start=start,
        dictionary=dictionary,
        test=test,
        text=text,
        lowercase=lowercase,
        spelling=spelling,
        max_words=max_words,
        entries=entries,
        seed=seed,
    )
    inputs = [file for file in (source, target, dictionary, test) if file]
    o.check_one_stdin(inputs)
    if report and report.resolve().is_relative_to(output.resolve()):
        raise UsageError(f"the folder gets a report of its own, {output / REPORT}; drop --report, or name another file")
    check_outputs([report], inputs)
    with Bar("embed-map", enabled=not quiet) as bar:
        result = map_files(source, target, output, options, lambda status: bar.update(0, status))
    o.conclude("embed-map", result.report, report, quiet)
    if result.failure:
        raise JobError(result.failure)
