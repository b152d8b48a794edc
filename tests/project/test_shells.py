"""Completion, through the real shells."""

import os
import pty
import select
import shutil
import signal
import subprocess

import pytest
from manual import environment, install_extras, shell


def completed(command, setup, lines, folder):
    """Type each line with its tabs at an interactive shell, and see what the line has become."""
    ours, theirs = pty.openpty()
    settings = {**environment(folder), "HOME": str(folder), "TERM": "dumb"}
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=folder, env=settings, start_new_session=True
    ) as process:
        try:
            for keys in [setup, *(f"{line}\x01echo \x05 >> typed" for line in lines)]:
                os.write(ours, f"{keys}; echo DO''NE\n".encode())
                seen = b""
                while b"DONE" not in seen:
                    assert select.select([ours], [], [], 120)[0], seen
                    seen += os.read(ours, 4096)
        finally:
            process.send_signal(signal.SIGKILL)
            os.close(ours)
            os.close(theirs)
    return (folder / "typed").read_text().splitlines()


CASES = {
    "mtkit rati\t": "mtkit ratio-filter",
    "mtkit dedup --ag\t": "mtkit dedup --against",
    "mtkit dedup --key s\t": "mtkit dedup --key src",
    "mtkit clean my\t": "mtkit clean my corpus.tsv",
    "mtkit backend ins\t": "mtkit backend install",
    "mtkit dig\t--al\t": "mtkit digits --allowed",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my corpus.tsv").touch()
    return install_extras(tmp_path)


def test_bash(folder):
    typed = completed(["bash", "--norc", "-i"], 'eval "$(mtkit --completion bash)"', CASES, folder)
    assert typed == list(CASES.values())


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_zsh(folder):
    setup = 'bindkey -e; autoload -Uz compinit; compinit -u; eval "$(mtkit --completion zsh)"'
    typed = completed(["zsh", "-f", "-i"], setup, CASES, folder)
    assert typed == list(CASES.values())


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish(folder):
    lines = ["mtkit rati", "mtkit dedup --ag", "mtkit clean my"]
    script = "; ".join(["mtkit --completion fish | source", *(f'complete -C "{line}"' for line in lines)])
    offered = [line.partition("\t")[0] for line in shell(f"fish -N -c '{script}'", folder).stdout.splitlines()]
    assert offered == ["ratio-filter", "--against", "my corpus.tsv"]
