import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.inference.remote_options import remote_options
from mtkit.models.config import read_settings
from mtkit.recipes import distillation
from mtkit.training.presets import PRESETS


@m.on_all_ranks
def distill(
    teacher: Annotated[
        str, Argument(metavar="TEACHER", help="A model folder, hf:ORG/NAME, a Transformers folder, or openai:NAME.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="STUDENT", help="The model folder to create or resume.")],
    files: o.Input = None,
    dev: m.Dev = None,
    from_: m.From = None,
    to: m.To = None,
    minutes: m.Minutes = None,
    steps: m.Steps = None,
    preset: Annotated[
        str | None,
        Option(
            metavar="NAME", help=f"The student's size: {', '.join(PRESETS)}. By default, it fits the data and time."
        ),
    ] = None,
    seed: o.Seed = 1,
    config: m.Config = None,
    assignments: m.Assignments = None,
    base_url: o.BaseUrl = None,
    prompt: o.PromptFile = None,
    concurrency: o.Concurrency = None,
    timeout: o.Timeout = None,
    comet: m.Comet = None,
    as_json: Annotated[bool, Option("--json", help="Print the comparison with the teacher as JSON.")] = False,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    quiet: o.Quiet = False,
) -> None:
    """Train a small, fast model on a teacher's translations, and compare the two. The same command resumes it.

    INPUT is text in the source language. If it is pairs, their targets choose among the teacher's n-best translations.

    \b
    Examples:
      mtkit distill model text.fr --dev dev.tsv -o student --minutes 60
      mtkit distill hf:google-t5/t5-small captions.en --to fr -o student --minutes 45
    """
    source = o.open_source(files, encoding, columns, source_only=True)
    read = [*source.files, *(dev or ())]
    o.check_one_stdin(read)
    m.check_report(report, output, [*read, config, prompt, *m.files_of(Path(teacher))])
    asked = distillation.Distillation(
        teacher,
        source,
        output,
        dev=o.open_source(dev, encoding) if dev else None,
        languages=(from_, to),
        preset=preset,
        settings=read_settings(config, assignments or ()),
        minutes=minutes,
        steps=steps,
        seed=seed,
        remote=remote_options([teacher], base_url, prompt, concurrency, timeout),
        comet=comet,
    )
    with Bar("distill", 1, enabled=not quiet) as bar:
        result, verdict = distillation.distill(asked, bar.update)
    o.conclude("distill", result, report, quiet)
    print(json.dumps(verdict.as_json(), indent=2) if as_json else verdict.as_text())
