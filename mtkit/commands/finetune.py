import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.backends import get_backend
from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.models.config import read_settings
from mtkit.models.loading import open_model
from mtkit.recipes import finetuning
from mtkit.streams import Source


@m.on_all_ranks
def finetune(
    model: Annotated[str, Argument(metavar="MODEL", help="A model folder, hf:ORG/NAME, or a Transformers folder.")],
    output: m.NewModel,
    files: o.Input = None,
    dev: m.Dev = None,
    general: Annotated[
        list[str] | None, Option(metavar="FILE", help="General-domain pairs to mix in; repeat it for two files.")
    ] = None,
    general_dev: Annotated[
        list[str] | None, Option(metavar="FILE", help="General-domain dev pairs, to measure forgetting.")
    ] = None,
    test: Annotated[
        list[str] | None, Option(metavar="FILE", help="In-domain test pairs, used only to compare the models.")
    ] = None,
    general_test: Annotated[
        list[str] | None, Option(metavar="FILE", help="General-domain test pairs, used only to compare the models.")
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help=f"{', '.join(finetuning.METHODS)}. auto is mixed or plain, then blended.")
    ] = "auto",
    tags: Annotated[
        bool, Option("--tags", help="Add a domain tag to each source; `translate` then adds it too.")
    ] = False,
    blend: Annotated[
        str | None,
        Option(metavar="SHARE|auto", help="Interpolate with the parent; SHARE is the weight of the new model."),
    ] = None,
    from_: m.From = None,
    to: m.To = None,
    minutes: m.Minutes = None,
    steps: m.Steps = None,
    seed: o.Seed = 1,
    config: m.Config = None,
    assignments: m.Assignments = None,
    python: m.Python = None,
    backend_arg: m.BackendArgs = None,
    comet: m.Comet = None,
    as_json: Annotated[bool, Option("--json", help="Print the comparison with the parent as JSON.")] = False,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    quiet: o.Quiet = False,
) -> None:
    """Fine-tune a model on in-domain pairs, and compare it with its parent. The same command resumes it.

    \b
    Examples:
      mtkit finetune model health.tsv --dev dev.tsv --general train.tsv -o health-model
      mtkit finetune hf:google-t5/t5-small health.tsv --to fr --method lora -o health-t5
    """

    def opened(names: list[str] | None) -> Source | None:
        return o.open_source(names, encoding) if names else None

    source = o.open_source(files, encoding, columns)
    read = [*source.files, *(file for names in (dev, general, general_dev, test, general_test) for file in names or ())]
    o.check_one_stdin(read)
    m.check_report(report, output, [*read, config, *m.files_of(Path(model))])
    asked = finetuning.Adaptation(
        model,
        source,
        output,
        dev=opened(dev),
        general=opened(general),
        general_dev=opened(general_dev),
        test=opened(test),
        general_test=opened(general_test),
        method=method,
        tags=tags,
        blend=_share(blend),
        settings=read_settings(
            config, assignments or (), get_backend(open_model(model).manifest.trained_by).config_type
        ),
        minutes=minutes,
        steps=steps,
        seed=seed,
        languages=(from_, to),
        python=python,
        backend_args=m.backend_words(backend_arg),
        comet=comet,
    )
    with Bar("finetune", 1, enabled=not quiet) as bar:
        result, verdict = finetuning.finetune(asked, bar.update)
    o.conclude("finetune", result, report, quiet)
    print(json.dumps(verdict.as_json(), indent=2) if as_json else verdict.as_text())


def _share(text: str | None) -> float | str | None:
    try:
        return text if text in (None, "auto") else float(text or "")
    except ValueError:
        raise UsageError(f"--blend takes a share such as 0.5, or auto, not {text!r}") from None
