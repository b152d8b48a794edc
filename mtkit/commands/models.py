"""The arguments and options of the commands that train or run a model."""

import shlex
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from functools import wraps
from pathlib import Path
from typing import Annotated, ParamSpec

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.errors import UsageError
from mtkit.models.remote import is_remote
from mtkit.streams.files import FilePath, check_outputs
from mtkit.text.languages import normalized_tag
from mtkit.training.distributed import ranks

# The files of a model folder, whether mtkit or Transformers made it.
_MODEL_FILES = (
    *("model.json", "metrics.jsonl", "learning-curve.svg", "shortlist.txt", "verdict.*", "*.log"),
    *("ctranslate2*", "preprocessing", "weights", "work"),
    *("*config.json", "tokenizer.json", "vocab.json", "*.index.json", "*.safetensors", "*.bin", "*.spm", "*.model"),
)

Arguments = ParamSpec("Arguments")

From = Annotated[str | None, Option("--from", metavar="LANG", help="The source language, if the model has several.")]
To = Annotated[str | None, Option("--to", metavar="LANG", help="The target language, if the model has several.")]
Beam = Annotated[int, Option("--beam", metavar="N", min=1, max=256, help="Beam size; 1 is greedy.")]
Sample = Annotated[bool, Option("--sample", help="Sample translations instead of using beam search.")]
TopK = Annotated[
    int,
    Option("--top-k", metavar="K", min=0, max=2**31 - 1, help="Sample from the K most probable subwords; 0 means all."),
]
Temperature = Annotated[
    float, Option("--temperature", metavar="T", help="Sampling temperature; higher is more random.")
]
BatchSize = Annotated[
    int | None,
    Option("--batch-size", metavar="N", min=1, help="Sentences per batch. By default, batches are sized in tokens."),
]
Shortlist = Annotated[
    bool | None,
    Option(
        "--shortlist/--no-shortlist",
        help="Use the model's lexical shortlist always, or never. By default, large batches on a CPU use it.",
    ),
]
Precision = Annotated[
    str,
    Option(
        "--precision", metavar="NAME", help="int8 or float32; on a GPU also float16 or bfloat16; auto is the fastest."
    ),
]
Device = Annotated[
    str,
    Option("--device", metavar="NAME", help="cpu; cuda for all GPUs; cuda:0,1 for some; or auto: one GPU if it works."),
]
RuntimeName = Annotated[
    str, Option("--runtime", metavar="NAME", help="ctranslate2, torch or numpy; auto is the fastest that works.")
]
Comet = Annotated[
    str | None,
    Option("--comet", metavar="MODEL", help="Also compare by this COMET model, such as Unbabel/wmt22-comet-da."),
]

LanguagesAndPairs = Annotated[
    list[str] | None,
    Argument(metavar="LANG LANG [INPUT]", help="The source and target languages, then the pairs, as one file or two."),
]
NewModel = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model folder to create or resume.")]
Dev = Annotated[
    list[str] | None,
    Option("--dev", metavar="FILE", help="Dev pairs; repeat it for two files. By default, some input is held out."),
]
Minutes = Annotated[float | None, Option("--minutes", metavar="M", help="Time limit for the whole command.")]
Steps = Annotated[int | None, Option("--steps", metavar="N", help="Maximum number of updates.")]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="Settings in TOML; `train --dry-run` lists them all.")
]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting; repeatable.")]
Python = Annotated[
    Path | None, Option("--python", metavar="PATH", help="The Python of your own installation of the toolkit.")
]
BackendArgs = Annotated[
    list[str] | None, Option("--backend-arg", metavar="ARGS", help="Pass these arguments to the toolkit; repeatable.")
]


def on_all_ranks(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Under torchrun, rank 0 runs the command, and the others help it to train."""

    @wraps(command)
    def run(*positional: Arguments.args, **named: Arguments.kwargs) -> None:
        with ranks.main_process() as leads:
            if leads:
                command(*positional, **named)

    return run


def check_language_model(model: str, beam: int | None, nbest: int | None = None, cluster: str | None = None) -> None:
    """Refuse the options that a language model on a server cannot follow."""
    if not is_remote(model):
        return
    if (beam or 1) > 1 or nbest:
        raise UsageError(f"{model} gives one translation, with no beam search or scores; drop --beam and --nbest")
    if cluster is not None:
        raise UsageError(f"{model} runs on its server, so a cluster cannot help; drop --cluster, or use --concurrency")


def tags_and_files(words: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Split `LANG LANG [INPUT]`. A model's languages keep their script and region."""
    _, files = o.languages_and_files(words, 2, 2)
    return list(map(normalized_tag, (words or [])[:2])), files


def files_of(model: Path) -> list[Path]:
    """The model's files, which no output may replace."""
    return [file for pattern in _MODEL_FILES for file in [*model.glob(pattern), *model.glob(f"{pattern}/**/*")]]


def backend_words(arguments: Sequence[str] | None) -> list[str]:
    words = []
    for argument in arguments or ():
        try:
            words += shlex.split(argument)
        except ValueError as error:
            raise UsageError(f"--backend-arg {argument}: {str(error).lower()}; quote it as in a shell") from None
    return words


def check_report(report: Path | None, model: Path, inputs: Sequence[FilePath | None]) -> None:
    if report and report.resolve().is_relative_to(model.resolve()):
        first = (*report.resolve().relative_to(model.resolve()).parts, "model.json")[0]
        if any(fnmatch(first, pattern) for pattern in _MODEL_FILES):
            raise UsageError(f"{report} is a name that the model folder uses; give --report another")
        if report.parent == model and not model.exists():  # training will make that folder
            return
    check_outputs([report], inputs)
