"""Run the manual's examples, in a copy of the sample."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from support import ROOT

# The examples call `mtkit`, which must be the one under test.
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
TINY = {"encoder_layers": 1, "decoder_layers": 1, "width": 64, "feed_forward": 128, "heads": 2, "max_length": 40}
TINY |= {"batch_tokens": 512, "vocab_size": 500, "threads": 1}


def blocks(page):
    """Each example's language and text, except those marked as not run."""
    found = re.findall(r"(<!-- not run -->\n)?^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)
    return [(language, text) for skipped, language, text in found if not skipped]


def sample(folder, name="sample"):
    shutil.copytree(ROOT / "examples" / name, folder, dirs_exist_ok=True)
    (folder / "examples").symlink_to(ROOT / "examples")
    return folder


def environment(plug_ins=None):
    paths = os.pathsep.join(map(str, filter(None, [plug_ins, os.environ.get("PYTHONPATH")])))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    return {**inherited, "PATH": PATH, "PYTHONPATH": paths}


def shell(script, folder, plug_ins=None, status=0):
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(
        command, cwd=folder, env=environment(plug_ins), input="", capture_output=True, text=True, timeout=900
    )
    assert done.returncode == status and "Traceback" not in done.stderr, f"{script}\n{done.stderr}"
    return done


def check_console(text, folder, plug_ins=None):
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
        assert shell(command, folder, plug_ins).stdout == shown, command


def install_extras(folder):
    """Lay out the package of extending.md as pip would."""
    for _, text in blocks("extending.md"):
        if name := re.match(r"# (\S+)\n", text):
            (folder / name[1]).write_text(text)
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    install(folder, project["name"], project["entry-points"])
    return folder


def install(folder, name, groups):
    info = folder / f"{name.replace('-', '_')}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    sections = ([f"[{group}]", *map(" = ".join, points.items())] for group, points in groups.items())
    (info / "entry_points.txt").write_text("".join(f"{line}\n" for section in sections for line in section))
