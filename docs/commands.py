"""Write commands.md, beside this file, from the commands themselves: python docs/commands.py"""

import inspect
import re
from collections import Counter
from pathlib import Path

from mtkit.cli import COMMANDS, command_named

PAGE = Path(__file__).with_suffix(".md")
SHARED = 3  # commands; an option that this many have is described once
START = """# Commands

This page is written from the code by `python docs/commands.py`. `mtkit COMMAND --help` shows the same.

For completion of commands and options, add a line to your shell's start-up file:

| file | line |
|---|---|
| `~/.bashrc` | `eval "$(mtkit --completion bash)"` |
| `~/.zshrc`, after `compinit` | `eval "$(mtkit --completion zsh)"` |
| `~/.config/fish/config.fish` | `mtkit --completion fish \\| source` |
"""


def every_command():
    """Each by its full name; of a group, its members."""
    for name in COMMANDS:
        command = command_named(name)
        members = getattr(command, "commands", {"": command})
        yield from ((f"{name} {member}".strip(), one) for member, one in members.items())


def parameters(command, kind):
    return [one for one in command.params if one.param_type_name == kind and not one.hidden]


def row(option):
    """Its spelling and its meaning."""
    value = "" if option.is_flag else option.metavar or "|".join(map(str, getattr(option.type, "choices", ["VALUE"])))
    return f"{', '.join(option.opts + option.secondary_opts)} {value}".strip(), option.help or ""


def default(option):
    return "" if option.is_flag or option.default in (None, "", (), []) else str(option.default)


def table(header, rows):
    lines = [header, ["---"] * len(header), *([f"`{name}`", *map(prose, rest)] for name, *rest in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines) + "\n"


def prose(text):
    return re.sub(r"[<*]", r"\\\g<0>", text)


def section(name, command, shared):
    text, _, examples = inspect.cleandoc(command.help).partition("\b")
    arguments, options = parameters(command, "argument"), parameters(command, "option")
    yield f"## {name}\n"
    yield f"`{' '.join(['mtkit', name, *(one.metavar for one in arguments)])}`: {prose(' '.join(text.split()))}\n"
    yield "```sh\n" + inspect.cleandoc(examples.strip().partition(":")[2]) + "\n```\n"
    own = [(one.metavar, one.help or "", "") for one in arguments if (one.metavar, one.help) not in shared]
    own += [(*row(one), "required" if one.required else default(one)) for one in options if row(one) not in shared]
    if own:
        yield table(["", "meaning", "default"], own)
    if names := [f"`{f'{one.opts[0]} {default(one)}'.strip()}`" for one in options if row(one) in shared]:
        yield f"Also {', '.join(names)}.\n"


def page():
    commands = dict(every_command())
    counts = Counter(row(one) for command in commands.values() for one in parameters(command, "option"))
    counts.update((one.metavar, one.help) for command in commands.values() for one in parameters(command, "argument"))
    shared = sorted(key for key, count in counts.items() if count >= SHARED)
    parts = [START, " · ".join(f"[{name}](#{name.replace(' ', '-')})" for name in commands) + "\n"]
    parts += ["## Shared options\n", "Each command lists those that it has, with their defaults.\n"]
    parts += [table(["", "meaning"], shared)]
    return "\n".join([*parts, *(part for name, one in commands.items() for part in section(name, one, shared))])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
