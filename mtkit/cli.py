"""The command table, and the one location where errors become messages and exit codes."""

import gc
import io
import os
import signal
import sys
from importlib import import_module
from types import FrameType
from typing import Any, Literal, NoReturn

import typer
from typer._click.exceptions import NoSuchOption
from typer.completion import completion_init, get_completion_script
from typer.core import TyperCommand, TyperGroup

from mtkit import host
from mtkit.commands import plugins
from mtkit.errors import MtkitError
from mtkit.version import __version__

# `spm-train` is the function (or Typer app) `spm_train` in mtkit/commands/spm_train.py.
STAGES = {
    "Collect a corpus": {
        "convert": "Turn TMX, XLIFF, PO, tables and more into records, and back.",
        "gather": "Join files and folders of corpora, in any format, into one stream.",
        "segment": "Split paragraphs into sentences.",
        "align": "Align the sentences of two documents.",
    },
    "Filter and split": {
        "stats": "Describe a corpus.",
        "clean": "Repair text; drop what cannot be training data.",
        "langid": "Keep records in the given languages, or label each line.",
        "ratio-filter": "Drop pairs with an unlikely length ratio.",
        "check": "Drop pairs whose placeholders, tags or numbers disagree.",
        "dedup": "Remove duplicates, and overlap with test sets.",
        "pair-train": "Train a classifier that separates translations from noise.",
        "pair-filter": "Keep the pairs that are translations.",
        "select": "Select the records closest to a domain.",
        "shuffle": "Shuffle a corpus of any size.",
        "split": "Hold out dev and test sets.",
    },
    "Preprocess for other toolkits": {
        "tokenize": "Split text into Moses tokens.",
        "detokenize": "Join Moses tokens into text.",
        "truecase-train": "Train a truecaser.",
        "truecase": "Truecase text: give words their usual casing.",
        "detruecase": "Capitalise sentence starts again.",
        "spm-train": "Train a SentencePiece model.",
        "bpe-train": "Learn BPE merges, as subword-nmt does.",
        "encode": "Split text into subwords.",
        "decode": "Join subwords into text.",
    },
    "Train": {
        "train": "Train a translation model.",
        "tune": "Search for the best hyperparameters.",
        "embed-train": "Train word vectors.",
        "embed-map": "Map two languages' vectors into one space, and induce a dictionary.",
        "backend": "List and install training backends.",
    },
    "Adapt and compress": {
        "backtranslate": "Turn monolingual text into synthetic pairs.",
        "finetune": "Fine-tune a model on a domain, and compare it with its parent.",
        "distill": "Train a small, fast student on a teacher's translations.",
    },
    "Translate and deploy": {
        "translate": "Translate raw text with a model.",
        "export": "Export a model for CTranslate2, Argos or Transformers.",
        "serve": "Serve models over HTTP, with the APIs of LibreTranslate and DeepL.",
    },
    "Evaluate": {
        "score": "Score translations by BLEU, chrF and TER.",
        "stream-eval": "Measure quality against latency in simultaneous translation.",
        "report": "Put scores, latency, learning curves and filter counts on one page.",
    },
    "Run a whole project": {
        "init": "Write a Makefile for a whole project, from raw data to a report.",
    },
}
COMMANDS = {name: summary for stage in STAGES.values() for name, summary in stage.items()}
# A closed terminal sends the first. Batch schedulers send the others when a job nears its limit.
_OTHER_STOP_SIGNALS = (signal.SIGHUP, signal.SIGXCPU, signal.SIGUSR1, signal.SIGUSR2)
# Options that people expect from other commands, and what does their job.
_EQUIVALENT_OPTIONS = {"--device": "--set device=NAME", "--scores": "--nbest 1"}


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except NoSuchOption as error:
            equivalent = _EQUIVALENT_OPTIONS.get(error.option_name)
            if equivalent and any(equivalent.split()[0] in parameter.opts for parameter in self.params):
                error.possibilities = [equivalent]
            raise

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer puts braces around a required argument, which reads as a choice."""
        return [piece.removeprefix("{").removesuffix("}") for piece in super().collect_usage_pieces(ctx)]


class _Group(TyperGroup):
    """Lists every command, but imports one only when it is run or completed."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._loaded = dict(self.commands)
        self.commands = {}
        self._list(COMMANDS)
        self.commands.update(self._loaded)

    def list_commands(self, ctx: Any) -> list[str]:
        self._list(plugins.summaries())
        return super().list_commands(ctx)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        others = {name: self.commands[name].short_help for name in self.list_commands(ctx) if name not in COMMANDS}
        width = max(map(len, COMMANDS))  # so that the summaries of all stages line up
        for heading, summaries in (STAGES | {"Plug-ins": others}).items():
            if summaries:
                with formatter.section(heading):
                    formatter.write_dl([(name.ljust(width), summary or "") for name, summary in summaries.items()])

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name = args[0]
        if name not in self._loaded and (name in COMMANDS or name in self.list_commands(ctx)):
            self.commands[name] = self._loaded[name] = command_named(name)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader has all that it wants; Typer would call that a failure
            _exit(0)

    def _list(self, summaries: dict[str, str]) -> None:
        for name, summary in summaries.items():
            self.commands.setdefault(name, TyperCommand(name, short_help=summary))


def build(*chosen: str) -> typer.Typer:
    """The application, with these commands imported already."""
    app = typer.Typer(
        cls=_Group,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        add_completion=False,  # its options guess the shell and rewrite the user's start-up file
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root_options)
    for name in chosen:
        if name in COMMANDS:
            python_name = name.replace("-", "_")
            command = getattr(import_module(f"mtkit.commands.{python_name}"), python_name)
        else:
            command = plugins.load(name)
        if isinstance(command, typer.Typer):
            for member in command.registered_commands:
                member.cls = _Command if member.cls is TyperCommand else member.cls
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=_Command, short_help=COMMANDS.get(name))(command)
    return app


def command_named(name: str) -> Any:
    """A command as Typer runs it, with its parameters and its help."""
    return typer.main.get_group(build(name)).commands[name]


def main() -> None:
    """Run the command line."""
    # NumPy's idle BLAS threads cost more to start than a small job takes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    signal.signal(signal.SIGTERM, _unwind)
    for number in _OTHER_STOP_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:  # under nohup, SIGHUP must stay ignored
            signal.signal(number, _unwind)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # a file name that is not UTF-8 is printed as its bytes
    chosen = next((word for word in sys.argv[1:] if word != "--"), "")
    host.start_command(chosen)
    completion_init()
    try:
        typer.main.get_command(build())(prog_name="mtkit")
    except MtkitError as error:
        _fail(chosen, str(error), error.status)
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        _fail(chosen, f"{location}{error.strerror or error}", 1)
    except MemoryError:
        _fail(chosen, "out of memory; try fewer workers (-j) or a smaller job", 1)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends the wait for threads, with no traceback
        _exit(128 + signal.SIGINT)
    except SystemError as error:  # Numba wraps what a signal raises while a compiled loop returns
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            _exit(128 + signal.SIGINT)
        if isinstance(cause, SystemExit) and isinstance(cause.code, int):
            _exit(cause.code)
        raise
    except RuntimeError as error:
        if not str(error).startswith("cannot cache function"):  # Numba's
            raise
        _fail(chosen, "there is no writable folder for compiled code; set MTKIT_CACHE or TMPDIR to one", 1)
    finally:
        gc.freeze()  # skips garbage collection as Python exits


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mtkit {__version__}")
        raise typer.Exit


def _show_completion(shell: str | None) -> None:
    if shell:
        print(get_completion_script(prog_name="mtkit", complete_var="_MTKIT_COMPLETE", shell=shell))
        raise typer.Exit


def _root_options(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
    completion: Literal["bash", "zsh", "fish"] | None = typer.Option(
        None, metavar="SHELL", callback=_show_completion, help="Print the completion script for bash, zsh or fish."
    ),
) -> None:
    """From a raw corpus to a trained, scored and deployed translation model.

    \b
    Example:
      cat crawl.tsv | mtkit clean | mtkit langid fr en | mtkit ratio-filter | mtkit dedup > train.tsv
      mtkit train fr en train.tsv --dev dev.tsv -o model
      mtkit translate model < test.fr | mtkit score test.en
    """


def _unwind(number: int, frame: FrameType | None) -> NoReturn:
    """Exit through an exception, so that temporary files and child processes are cleaned up."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a closing terminal and its shell each send one
    raise SystemExit(128 + number)


def _fail(command: str, message: str, status: int) -> NoReturn:
    print(f"mtkit {command}: {message}", file=sys.stderr)
    _exit(status)


def _exit(status: int) -> NoReturn:
    # Python flushes standard output on exit, which would complain again of a closed pipe or full disk.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)
