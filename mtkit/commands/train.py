import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.backends.presets import PRESETS
from mtkit.backends.settings import read_choices
from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.recipes import training
from mtkit.streams.files import check_outputs


def train(
    words: Annotated[
        list[str],
        Argument(
            metavar="LANG LANG [INPUT]", help="The source and target languages, then the pairs, as one file or two."
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model folder to make or resume.")],
    dev: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Dev pairs; give it twice for two sides. By default, some input is held out."),
    ] = None,
    backend: Annotated[str, Option(metavar="NAME", help="native, fairseq or opennmt.")] = "native",
    preset: Annotated[
        str | None, Option(metavar="NAME", help=f"{', '.join(PRESETS)}. By default, fitted to the job.")
    ] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="End the whole command within this time.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="End after this many updates.")] = None,
    seed: o.Seed = 1,
    config: Annotated[Path | None, Option(metavar="FILE", help="Settings in TOML; --dry-run lists them all.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting; repeatable.")
    ] = None,
    parent: Annotated[
        Path | None, Option(metavar="MODEL", help="Start from this model's weights and subwords.")
    ] = None,
    python: Annotated[Path | None, Option(metavar="PATH", help="Your own environment for the toolkit.")] = None,
    backend_arg: Annotated[
        list[str] | None, Option(metavar="ARGS", help="Pass these words to the toolkit; repeatable.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the settings and the plan; make no model.")] = False,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    quiet: o.Quiet = False,
) -> None:
    """Train a translation model on raw pairs. Run the same command again to resume it.

    \b
    Example:
      mtkit train fr en train.tsv --dev dev.tsv -o model --minutes 10
    """
    languages, files = o.languages_and_files(words, 2, 2)
    source = o.open_source(files, encoding, columns)
    o.check_one_stdin([*source.files, *(dev or ())])
    if not (report and report.parent == output and not output.exists()):  # training will make that folder
        check_outputs([report], [*source.files, *(dev or ()), config, output / "model.json"])
    request = training.Request(
        languages,
        source,
        output,
        dev=o.open_source(dev, encoding) if dev else None,
        backend=backend,
        preset=preset,
        settings=read_choices(config, assignments or ()),
        minutes=minutes,
        steps=steps,
        seed=seed,
        parent=parent,
        python=python,
        backend_args=[word for argument in backend_arg or () for word in _words(argument)],
    )
    if dry_run:
        print(training.dry_run(request))
        return
    with Bar("train", 1, enabled=not quiet) as bar:
        result = training.train(request, bar.update)
    o.conclude("train", result, report, quiet)


def _words(argument: str) -> list[str]:
    try:
        return shlex.split(argument)
    except ValueError as error:
        raise UsageError(f"--backend-arg {argument}: {str(error).lower()}; quote it as in a shell") from None
