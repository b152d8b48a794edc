"""Commands from other packages, found through entry points. Built-in commands never look for them."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_type_hints

from typer import Option
from typer.models import ParameterInfo

from mtkit.errors import JobError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

FILTERS, COMMANDS = "mtkit.filters", "mtkit.commands"  # the groups of entry points


def summaries() -> dict[str, str]:
    """A summary of each plug-in. None is imported, so a slow or broken one cannot affect `mtkit --help`."""
    kinds = {FILTERS: "filter", COMMANDS: "command"}
    return {name: f"A {kinds[point.group]} from {_package(point)}." for name, point in _entry_points().items()}


def load(name: str) -> Any:
    """The function or Typer application of this command."""
    point = _entry_points()[name]
    try:
        found = point.load()
        return _stream_command(name, found) if point.group == FILTERS else found
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise JobError(f"this plug-in does not load ({cause}); repair or uninstall {_package(point)}") from None


def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    every = entry_points()
    return {point.name: point for group in (FILTERS, COMMANDS) for point in sorted(every.select(group=group), key=str)}


def _package(point: "EntryPoint") -> str:
    return point.dist.name if point.dist else point.module


def _stream_command(name: str, step: Any) -> Callable[..., None]:
    """The step's fields become options, in addition to those of every stream command."""
    from mtkit.commands import options as o
    from mtkit.streams import Step

    if not (inspect.isclass(step) and issubclass(step, Step)):
        raise TypeError(f"{step!r} is not a subclass of mtkit.streams.Filter or Transform")

    def command(
        files: o.Input = None,
        *,
        output: o.Output = None,
        report: o.ReportFile = None,
        rejects: o.Rejects = None,
        encoding: o.Encoding = None,
        columns: o.Columns = None,
        jobs: o.Jobs = None,
        cluster: o.Cluster = None,
        shard: o.Shard = None,
        quiet: o.Quiet = False,
        **settings: Any,
    ) -> None:
        made, source = step(**settings), o.open_source(files, encoding, columns, shard)
        o.stream(name, made, source, output, report=report, rejects=rejects, jobs=jobs, cluster=cluster, quiet=quiet)

    files, *shared, _ = inspect.signature(command).parameters.values()
    # A step that settles blocks may remember earlier ones, which a shard would not have seen.
    applies = {"rejects": step.may_drop, "shard": step.settle is Step.settle}
    parameters = [files, *_own_options(step), *(one for one in shared if applies.get(one.name, True))]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = step.__doc__
    return command


def _own_options(step: Any) -> list[inspect.Parameter]:
    hints, options = get_type_hints(step, include_extras=True), []
    for field in dataclasses.fields(step) if dataclasses.is_dataclass(step) else ():
        if field.init:
            hint = hints[field.name]
            if not any(isinstance(part, ParameterInfo) for part in get_args(hint)):
                hint = Annotated[hint, Option()]
            default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            default = inspect.Parameter.empty if default is dataclasses.MISSING else default
            kind = inspect.Parameter.KEYWORD_ONLY
            options.append(inspect.Parameter(field.name, kind, default=default, annotation=hint))
    return options
