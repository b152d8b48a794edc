"""Time whole commands beside their peers, and print each figure with its target."""

import compileall
import lzma
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("MTKIT_DATA", ROOT.parent / "shared" / "data"))
WORK = Path(os.environ.get("MTKIT_BENCH", Path(tempfile.gettempdir()) / "mtkit-bench"))
PYTHON = shlex.quote(sys.executable)
MTKIT = f"{PYTHON} -m mtkit"

# pip has compiled the peers. Under PYTHONDONTWRITEBYTECODE, a checkout would be compiled again by every command.
compileall.compile_dir(ROOT / "mtkit", quiet=1)


@dataclass
class Timing:
    wall: float
    cpu: float  # of all processes
    megabytes: float  # the peak of the largest process


def measure(command, repeats=1, one_core=False):
    """The best of some runs of a shell command in WORK; its standard output is thrown away."""
    WORK.mkdir(parents=True, exist_ok=True)
    core = {max(os.sched_getaffinity(0))}
    # A process starts with its parent's peak, so a small one stands between us and the command.
    shell = [
        "/usr/bin/time",
        "-f",
        "%U %S %M",
        "-o",
        f".time{os.getpid()}",
        "bash",
        "-o",
        "pipefail",
        "-c",
        command,
    ]
    timings = []
    for _ in range(repeats):
        started = time.perf_counter()
        pin = (lambda: os.sched_setaffinity(0, core)) if one_core else None
        subprocess.run(shell, cwd=WORK, stdout=subprocess.DEVNULL, check=True, preexec_fn=pin)
        wall = time.perf_counter() - started
        user, system, kilobytes = map(float, (WORK / shell[4]).read_text().split())
        timings.append(Timing(wall, user + system, kilobytes / 1024))
    return min(timings, key=lambda timing: timing.wall)


def unpacked(name, pattern):
    """WORK/name, holding the data files that match the pattern, unpacked and joined."""
    path = WORK / name
    if not path.exists():
        files = sorted(DATA.glob(pattern))
        if not files:
            sys.exit(f"no {pattern} in {DATA}; set MTKIT_DATA to the folder of public data")
        WORK.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(lzma.decompress(file.read_bytes()) for file in files))
    return path


def europarl(form):
    """All of Europarl: "fr", "en", or "tsv" for the pairs."""
    if form != "tsv":
        return unpacked(f"europarl.{form}", f"europarl-fr-en/train.*.{form}.xz")
    return made("europarl.tsv", f"paste {europarl('fr').name} {europarl('en').name}")


def made(name, command):
    """WORK/name, holding the output of a shell command."""
    if not (WORK / name).exists():
        measure(f"({command}) > {name}.part && mv {name}.part {name}")
    return WORK / name


def show(what, value, *, at_least=None, at_most=None, note=""):
    verdict = ""
    if at_least is not None:
        verdict = f"{'ok' if value >= at_least else 'MISSED'} (at least {at_least:,})"
    if at_most is not None:
        verdict = f"{'ok' if value <= at_most else 'MISSED'} (at most {at_most:,})"
    print(f"{what:<62} {value:>12,.2f}  {verdict} {note}".rstrip(), flush=True)


def compare(what, ours, peer, *, at_least=None, repeats=3, one_core=True):
    """Show how many times faster our command is than the peer's, by CPU time on one core or else by wall time."""
    theirs, mine = measure(peer, 1, one_core), measure(ours, repeats, one_core)
    if theirs.wall < 10:
        theirs = min(theirs, measure(peer, max(1, repeats - 1), one_core), key=lambda timing: timing.wall)
    slow, quick = (theirs.cpu, mine.cpu) if one_core else (theirs.wall, mine.wall)
    show(what, slow / quick, at_least=at_least, note=f"[{quick:.2f} s against {slow:.2f} s]")


def main(*parts):
    """Run the parts named on the command line, or all of them."""
    known = {part.__name__.replace("_", "-"): part for part in parts}
    for name in sys.argv[1:] or known:
        if name not in known:
            sys.exit(f"no part {name}; choose from {', '.join(known)}")
        known[name]()
