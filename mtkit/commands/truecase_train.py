from typing import Annotated

from typer import Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.streams.files import check_outputs


def truecase_train(
    output: Annotated[
        list[str], Option("--output", "-o", metavar="MODEL", help="The model to write; repeat it for pairs.")
    ],
    files: o.Input = None,
    moses: Annotated[bool, Option("--moses", help="Read raw lines as tokens too, as sacremoses does.")] = False,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.IgnoredJobs = None,  # one core is enough
    shard: Annotated[str | None, o.no_shard("one model is learnt from all the text")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Learn each word's usual casing from raw or tokenised text, and write a Moses truecasing model.

    \b
    Examples:
      mtkit truecase-train train.en -o case.en
      mtkit truecase-train corpus.tsv -o case.fr -o case.en
    """
    from mtkit.text.casing import train_truecasers

    source = o.open_source(files, encoding, columns)
    check_outputs([*output, report], source.files)
    with Bar("truecase-train", source.size, enabled=not quiet) as bar:
        result = train_truecasers(
            source, output, moses, lambda so_far: bar.update(source.position, f"{so_far.read:,} read")
        )
    o.conclude("truecase-train", result, report, quiet)
