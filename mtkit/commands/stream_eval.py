import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import models as m
from mtkit.commands import options as o
from mtkit.display.progress import Bar, print_message
from mtkit.errors import UsageError
from mtkit.evaluation import curves, simuleval_logs
from mtkit.evaluation.latency import METRICS, Unit
from mtkit.evaluation.talks import read_talk, score_talk
from mtkit.inference.options import RuntimeOptions
from mtkit.streams import Source
from mtkit.streams.files import check_outputs
from mtkit.text.languages import language_code

DEFAULT_KS = "1,3,5,7,9"


def stream_eval(
    words: Annotated[
        list[str] | None,
        Argument(metavar="MODEL [INPUT]", help="A model, then sources and references: one file, two, or stdin."),
    ] = None,
    k: Annotated[
        str | None,
        Option(
            "--k",
            "-k",
            metavar="LIST",
            help=f"Wait-k's k, or local agreement's chunk size, in words. [default: {DEFAULT_KS}]",
        ),
    ] = None,
    policy: Annotated[
        list[str] | None, Option(metavar="LIST", help="wait-k (the default), local-agreement, or both.")
    ] = None,
    gamma: Annotated[
        float | None,
        Option(metavar="G", help="Catch-up rate: target words per source word. By default, the training data's."),
    ] = None,
    compare: Annotated[list[str] | None, Option(metavar="MODEL", help="Another model to compare; repeatable.")] = None,
    from_: m.From = None,
    to: Annotated[str | None, Option("--to", "--lang", metavar="LANG", help="The target language.")] = None,
    log: Annotated[
        list[str] | None, Option(metavar="FILE", help="Score SimulEval's instances.log, not a model; repeatable.")
    ] = None,
    actions: Annotated[
        str | None, Option(metavar="FILE", help="Score a whole talk, not a model, from its R and W actions.")
    ] = None,
    hypothesis: Annotated[str | None, Option(metavar="FILE", help="The talk's output, with any line breaks.")] = None,
    scale: Annotated[
        float | None, Option(metavar="S", help="Scale of the write cost in a talk's DAL: 1 by default; 0.95 is common.")
    ] = None,
    unit: Annotated[Unit | None, Option(help="The unit of output for latency. By default, chosen by script.")] = None,
    output_length: Annotated[
        bool, Option("--output-length", "--no-use-ref-len", help="Measure AP and AL by the output's length.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Write a list with one object for each setting.")] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the curves, as .svg or .png.")] = None,
    axes: Annotated[str, Option(metavar="SCORE,LATENCY", help="What the plot shows.")] = "bleu,al",
    write_logs: Annotated[
        Path | None, Option(metavar="DIR", help="Write each setting's output and delays as SimulEval does.")
    ] = None,
    precision: m.Precision = RuntimeOptions.precision,
    device: m.Device = RuntimeOptions.device,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no notes and no progress.")] = False,
) -> None:
    """Measure simultaneous translation: BLEU, chrF and TER against AP, AL, LAAL, DAL and ATD.

    \b
    Examples:
      mtkit stream-eval model test.tsv --k 1,3,5,7,9 --plot curve.svg
      mtkit stream-eval model test.tsv --compare other --policy wait-k,local-agreement --json
      mtkit stream-eval --log instances.log
      mtkit stream-eval --actions talk.rw --hypothesis talk.out talk.fr talk.en --scale 0.95
    """
    model_options = {"--k": k, "--policy": policy, "--gamma": gamma, "--compare": compare, "--write-logs": write_logs}
    talk_options = {"--actions": actions, "--hypothesis": hypothesis, "--scale": scale}
    files = list(words or ())
    score, latency = _axes(axes, plot)
    by_reference = not output_length
    language = language_code(to) if to else None
    if log:
        _refuse("--log", model_options | talk_options | {"the model or input": words or None})
        _check_files([str(simuleval_logs.log_file(file)) for file in log], plot)
        points = [simuleval_logs.score_log(one, unit=unit, by_reference=by_reference, language=language) for one in log]
    elif any(value is not None for value in talk_options.values()):
        _refuse("--actions", model_options)
        if not actions or not hypothesis:
            raise UsageError("a whole talk needs --actions and --hypothesis, and its sentences as input")
        source = _open(files, encoding, columns)
        _check_files([*source.files, actions, hypothesis], plot)
        talk = read_talk(actions, hypothesis, source)
        points = [score_talk(*talk, scale=1 if scale is None else scale, unit=unit, language=language)]
    else:
        from mtkit.simultaneous.evaluation import StreamOptions, evaluate_models

        if not files:
            raise UsageError("name a model and a test set, or give --log or --actions; see --help")
        models = list(dict.fromkeys([files[0], *(compare or ())]))
        source = _open(files[1:], encoding, columns)
        options = StreamOptions(
            policies=_items(policy or ["wait-k"]),
            ks=_ks(DEFAULT_KS if k is None else k),
            runtime=RuntimeOptions(device=device, precision=precision, threads=jobs),
            gamma=gamma,
            source=from_,
            target=to,
            unit=unit,
            by_reference=by_reference,
            log_folder=write_logs,
        )
        _check_files(source.files, plot)

        def show_note(note: str) -> None:
            if not quiet:
                print_message("stream-eval", note)

        with Bar("stream-eval", 1, enabled=not quiet) as bar:
            points = evaluate_models(models, source, options, show_note, bar.update)

    lines = [json.dumps([point.as_json() for point in points], indent=2)] if as_json else curves.as_text(points)
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
    if plot:
        curves.save_plot(plot, points, score, latency)


def _refuse(mode: str, others: Mapping[str, object]) -> None:
    if given := [name for name, value in others.items() if value is not None]:
        raise UsageError(f"{mode} scores existing output; drop {given[0]}")


def _open(files: Sequence[str], encoding: str | None, columns: int | None) -> Source:
    if not files and sys.stdin and sys.stdin.isatty():
        raise UsageError("no test set; name a file of sources and references, or two files")
    return o.open_source(files, encoding, columns)


def _check_files(inputs: Sequence[str], plot: Path | None) -> None:
    o.check_one_stdin(inputs)
    check_outputs([plot], inputs)


def _items(lists: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(item.strip() for item in ",".join(lists).lower().split(",")))


def _ks(text: str) -> list[int]:
    if not all(re.fullmatch(r"0*[1-9][0-9]{0,5}", item) for item in _items([text])):
        raise UsageError(f"--k takes whole numbers from 1 to 999999 between commas, such as {DEFAULT_KS}, not {text!r}")
    return list(dict.fromkeys(map(int, _items([text]))))


def _axes(text: str, plot: Path | None) -> list[str]:
    if plot and plot.suffix.lower() not in (".svg", ".png"):
        raise UsageError(f"cannot draw {plot}; end its name in .svg or .png")
    axes = _items([text])
    if len(axes) != 2 or axes[0] not in curves.QUALITIES or axes[1] not in METRICS:
        raise UsageError(f"--axes takes one of {'/'.join(curves.QUALITIES)}, a comma, and one of {'/'.join(METRICS)}")
    return axes
