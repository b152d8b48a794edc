import subprocess
import sys

import pytest
from support import mtkit, write
from typer.main import get_command
from typer.testing import CliRunner

from mtkit.cli import COMMANDS, build
from mtkit.errors import UsageError
from mtkit.text.languages import language_code


def imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mtkit", *arguments], input=b"", capture_output=True
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}


def test_start_up_loads_nothing_heavy():
    assert "typer" in imported("--help") and not imported("--help") & {"numpy", "rich"}
    assert not imported("clean") & {"numba", "ftfy", "rich", "torch"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example(name):
    assert get_command(build(name)).commands[name].help
    shown = CliRunner().invoke(build(name), [name, "--help"]).output
    assert "Example" in shown and f"mtkit {name}" in shown


def test_bad_usage_is_status_2():
    assert "does not exist" in mtkit("clean", "nowhere.tsv", status=2).err
    assert "clean" in mtkit("claen", status=2).err


def test_language_codes():
    assert {language_code(name) for name in ("fr", "fra", "FR", "fr-CA", "fre", "fr_FR", "fra_Latn")} == {"fr"}
    for name in ("xx", "french", "", "f.r"):
        with pytest.raises(UsageError):
            language_code(name)


def test_a_name_that_is_both_a_code_and_a_file(tmp_path):
    write(tmp_path / "dev", "Bonjour à tous\n")
    assert "./dev" in mtkit("langid", "fr", "dev", cwd=tmp_path, status=2).err
    assert mtkit("langid", "fr", "./dev", cwd=tmp_path).out == "Bonjour à tous\n"
