import subprocess
import sys
from collections import defaultdict

import pytest
from support import mtkit, write
from typer.testing import CliRunner

from mtkit.cli import COMMANDS, build, command_named
from mtkit.errors import UsageError
from mtkit.text.languages import language_code

# Options that take something else here than in other commands.
DEPARTURES = {
    ("stream-eval", "--k"): "several, to compare them",
    ("stream-eval", "--policy"): "several, to compare them",
    ("serve", "--from"): "several, to serve them all",
    ("serve", "--to"): "several, to serve them all",
    ("score", "--columns"): "only 1",
    ("encode", "--glossary"): "a pattern to keep whole, as in subword-nmt",
    ("langid", "--model"): "a file or a hub id",
}


def imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mtkit", *arguments], input=b"", capture_output=True
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}


def test_start_up_loads_nothing_heavy():
    assert "typer" in imported("--help") and not imported("--help") & {"numpy", "rich"}
    assert not imported("clean") & {"numba", "ftfy", "rich", "torch", "importlib.metadata"}


def members(name):
    command = command_named(name)
    return {f"{name} {member}": one for member, one in getattr(command, "commands", {}).items()} | {name: command}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example(name):
    for words in members(name):
        shown = CliRunner().invoke(build(), [*words.split(), "--help"]).output
        assert f"mtkit {words}" in shown.partition("Example")[2].partition("\n\n")[0]
        assert "{" not in shown.partition("\n\n")[0]


def test_an_option_takes_the_same_in_every_command():
    uses = defaultdict(lambda: defaultdict(list))
    for name, command in (member for top in COMMANDS for member in members(top).items()):
        for option in command.params:
            if option.param_type_name == "option" and not option.hidden:
                assert option.help, f"{name} {option.opts[0]} has no help"
                number = next((kind for kind in ("int", "float") if option.type.name.startswith(kind)), None)
                takes = "nothing" if option.is_flag else (option.metavar or "NAME", number)
                for spelling in option.opts:
                    if (name, spelling) not in DEPARTURES:
                        # A short option must always stand for the same long one.
                        uses[spelling][takes if spelling.startswith("--") else option.opts[0]].append(name)
    assert set(uses.pop("--output")) == {(name, None) for name in ("FILE", "DIR", "PATH", "MODEL", "STUDENT")}
    assert {spelling: dict(kinds) for spelling, kinds in uses.items() if len(kinds) > 1} == {}


def test_bad_usage_is_status_2():
    assert "does not exist" in mtkit("clean", "nowhere.tsv", status=2).err
    assert "clean" in mtkit("claen", status=2).err


def test_an_option_of_another_command_leads_to_its_equivalent():
    assert "--set device=NAME" in mtkit("train", "en", "fr", "--device", "cuda", status=2).err
    assert "--nbest 1" in mtkit("translate", "model", "--scores", status=2).err


def test_language_codes():
    assert {language_code(name) for name in ("fr", "fra", "FR", "fr-CA", "fre", "fr_FR", "fra_Latn")} == {"fr"}
    for name in ("xx", "french", "", "f.r"):
        with pytest.raises(UsageError):
            language_code(name)


def test_a_name_that_is_both_a_code_and_a_file(tmp_path):
    write(tmp_path / "dev", "Bonjour à tous\n")
    assert "./dev" in mtkit("langid", "fr", "dev", cwd=tmp_path, status=2).err
    assert mtkit("langid", "fr", "./dev", cwd=tmp_path).out == "Bonjour à tous\n"
