import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mtkit.backends import backend_names, get_backend
from mtkit.backends.toolkit.adapter import Toolkit
from mtkit.display.progress import print_message
from mtkit.errors import UsageError
from mtkit.external.bicleaner import ENVIRONMENT as BICLEANER
from mtkit.external.comet.environment import ENVIRONMENT as COMET

# Tools that have an environment but train no translation model, and the commands that use them.
_TOOLS = {BICLEANER: ["pair-filter", "pair-train"], COMET: ["pair-filter", "score"]}

backend = Typer(
    rich_markup_mode=None,
    no_args_is_help=True,
    help="List and install training backends.\n\n\b\nExample:\n  mtkit backend install fairseq\n  mtkit backend list",
)


@backend.command("list")
def list_backends(as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Show each backend, whether it is ready, and its capabilities.

    \b
    Example:
      mtkit backend list --json
    """
    rows = [
        (found.name, found.state(), sorted(map(str, found.capabilities))) for found in map(get_backend, backend_names())
    ]
    rows += [(tool.name, "ready" if tool.installed() else tool.remedy, commands) for tool, commands in _TOOLS.items()]
    if as_json:
        keys = ("name", "state", "abilities")
        print(json.dumps([dict(zip(keys, row, strict=True)) | {"ready": row[1] == "ready"} for row in rows], indent=2))
        return
    table = [("backend", "state", "abilities")] + [
        (name, state if state == "ready" else f"run: {state}", ", ".join(capabilities) or "(translates only)")
        for name, state, capabilities in rows
    ]
    names, states = (max(len(row[column]) for row in table) for column in (0, 1))
    print("\n".join(f"{name:<{names}}  {state:<{states}}  {capabilities}" for name, state, capabilities in table))


@backend.command()
def install(
    name: Annotated[str, Argument(metavar="NAME", help="fairseq, opennmt, bicleaner or comet.")],
    python: Annotated[
        Path | None, Option(metavar="PATH", help="The Python to build on: 3.11, or 3.9 for Bicleaner.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Reinstall the environment, even if it is complete.")] = False,
) -> None:
    """Install a toolkit's pinned environment in the cache folder (MTKIT_CACHE, or ~/.cache/mtkit).

    \b
    Example:
      mtkit backend install opennmt
    """
    toolkits = [found.environment for found in map(get_backend, backend_names()) if isinstance(found, Toolkit)]
    if environment := {known.name: known for known in (*toolkits, *_TOOLS)}.get(name):
        environment.install(python, force, lambda stage: print_message("backend", stage))
        print_message("backend", f"{name} is ready in {environment.folder}")
    elif name not in backend_names():
        names = [*backend_names(), *(tool.name for tool in _TOOLS)]
        raise UsageError(f"there is no backend {name!r}; choose from {', '.join(names)}")
    elif (state := get_backend(name).state()) == "ready":
        print_message("backend", f"{name} is ready; it runs inside mtkit")
    else:
        raise UsageError(f"{name} runs inside mtkit; in mtkit's source folder, run: {state}")
