"""Every long command through kill -9, Ctrl-C and a full disk; every reader and model folder through fuzzing.

The work is done by tests/faults/crashes.py and fuzzing.py, which the tests run on fewer cases.
"""

import json
import shutil
import subprocess
import sys
from collections import Counter

from harness import ROOT, WORK, main, show


def results(module, *options):
    shutil.rmtree(WORK / "faults", ignore_errors=True)
    command = [sys.executable, "-m", f"faults.{module}", WORK / "faults", *options]
    with subprocess.Popen(command, cwd=ROOT / "tests", stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout)
    if process.returncode:
        sys.exit(process.returncode)


def stops():
    """Without the right to mount a tmpfs, a limit on the size of files simulates the full disk."""
    total = Counter()
    for result in results("crashes", "--mount"):
        total.update(result["done"])
        done = ", ".join(f"{count} {name}" for name, count in result["done"].items())
        show(f"{result['job']}: faults", sum(result["faults"].values()), at_most=0, note=f"[{done}]")
        for fault in result["faults"]:
            print(f"    {fault}")
    for name, count in total.items():
        show(f"in all: {name}", count)


def fuzzing():
    total = Counter()
    for result in results("fuzzing", "--cases", "1000"):
        counts = Counter(result["counts"])
        total += counts
        note = f"[{counts['result']} read, {counts['refused']} refused]"
        show(f"{result['target']}: faults", counts["faults"], at_most=0, note=note)
        for fault, example in result["faults"].items():
            print(f"    {fault}, as in {example}")
    show("in all: cases", total.total())


if __name__ == "__main__":
    main(stops, fuzzing)
