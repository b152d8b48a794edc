from pathlib import Path
from typing import Annotated

from typer import Option

from mtkit import backends
from mtkit.backends import get_backend
from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.models.config import read_settings
from mtkit.recipes import tuning
from mtkit.recipes.training import Request
from mtkit.recipes.tuning.study import CONFIG, RECORD, TABLE, WORK
from mtkit.streams.files import check_outputs
from mtkit.training.presets import PRESETS


def tune(
    words: m.LanguagesAndPairs,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder of the search, to create or resume.")
    ],
    dev: m.Dev = None,
    space: Annotated[
        Path | None, Option(metavar="FILE", help="The search space, in TOML. By default, LoResMT's.")
    ] = None,
    minutes: Annotated[
        float | None, Option(metavar="M", help="Time limit for the search. By default 30, unless --trials is given.")
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", min=1, help="Maximum number of trials.")] = None,
    trial_minutes: Annotated[
        float | None, Option(metavar="M", help="The length of a trial. By default, a thirtieth of the search.")
    ] = None,
    trial_steps: Annotated[
        int | None,
        Option("--trial-steps", "--steps", metavar="N", min=1, help="The length of a trial, in updates instead."),
    ] = None,
    backend: Annotated[str, Option(metavar="NAME", help="native, fairseq or opennmt.")] = backends.NATIVE,
    preset: Annotated[
        str | None,
        Option(metavar="NAME", help=f"Start from {', '.join(PRESETS)}. By default, chosen for the data and budget."),
    ] = None,
    config: m.Config = None,
    assignments: m.Assignments = None,
    seed: o.Seed = 1,
    python: m.Python = None,
    backend_arg: m.BackendArgs = None,
    cluster: o.Cluster = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    quiet: o.Quiet = False,
) -> None:
    """Search for better hyperparameters with short trials. Run the same command again to resume it.

    \b
    Example:
      mtkit tune en ga train.tsv --dev dev.tsv --minutes 30 -o search
      mtkit train en ga train.tsv --dev dev.tsv --config search/best.toml -o model
    """
    languages, files = m.tags_and_files(words)
    source = o.open_source(files, encoding, columns)
    read = [*source.files, *(dev or ())]
    o.check_one_stdin(read)
    own = [(output / name).resolve() for name in (CONFIG, RECORD, TABLE, WORK)]
    if clash := next((file for file in (report, config, space) if file and file.resolve() in own), None):
        raise UsageError(f"{clash} is a name that the search writes; use another name, or give -o a new folder")
    if not (report and report.parent == output and not output.exists()):  # the search will make that folder
        check_outputs([report], [*read, config, space])
    request = Request(
        languages,
        source,
        output,
        dev=o.open_source(dev, encoding) if dev else None,
        backend=get_backend(backend).name,
        preset=preset,
        settings=read_settings(config, assignments or (), get_backend(backend).config_type),
        minutes=minutes,
        steps=trial_steps,
        seed=seed,
        python=python,
        backend_args=m.backend_words(backend_arg),
    )
    chosen = tuning.Space.load(space) if space else None
    with o.connected(cluster) as pool, Bar("tune", 1, enabled=not quiet) as bar:
        result = tuning.tune(
            request, chosen, trials=trials, trial_minutes=trial_minutes, cluster=pool, on_progress=bar.update
        )
    o.conclude("tune", result, report, quiet)
