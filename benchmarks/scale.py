"""Two workers against one, and a corpus of millions of pairs from the filters to the start of training.

workers         needs two quiet cores. MTKIT_MODEL names a model, and MTKIT_MODEL_TEXT text in its source language.
twenty-million  MTKIT_PAIRS sets another size. It needs about 600 bytes of disk a pair, and deletes its files.
cluster         the client's share of each filter on Dask. It needs 4 GB of disk; MTKIT_COMMANDS chooses among them.
preparation     what `train` does to every pair before its first step, split between the main process and its workers.
MTKIT_SCALE shrinks the other inputs, for a trial: 0.1 is a tenth.
"""

import json
import math
import os
import resource
import shlex
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
from harness import MTKIT, WORK, europarl, main, measure, show

from mtkit.filters.clean import Clean
from mtkit.filters.dedup import Dedup
from mtkit.filters.langid import LanguageFilter
from mtkit.filters.ratio import RatioFilter
from mtkit.models.config import Settings
from mtkit.recipes.training import Request, data
from mtkit.recipes.training.encoding import encode
from mtkit.streams import Source, parallel, run
from mtkit.streams.cluster import Cluster
from mtkit.streams.shuffle import shuffle
from mtkit.text.preprocessor import Preprocessor

PAIRS = int(os.environ.get("MTKIT_PAIRS", 20_000_000))
SCALE = float(os.environ.get("MTKIT_SCALE", 1))
SHORT_PAIR_BYTES = 110  # bytes in a pair
PROJECTED_PAIRS = 309_000_000
FILTERS = ["clean", "langid fr en", "ratio-filter", "dedup"]
ONE_WORKER_SECONDS = 28  # the target time for one worker, so that start-up is a small part


@contextmanager
def scratch():
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scale-", dir=WORK) as folder:
        yield Path(folder)


def write_pairs(path, pairs, max_bytes=math.inf):
    """Europarl's distinct pairs over and over, on each pass with a new number at the end of both sides."""
    with europarl("tsv").open("rb") as file:
        lines = dict.fromkeys(line[:-1] for line in file if len(line) <= max_bytes and line.count(b"\t") == 1)
    rows = [line.split(b"\t") for line in lines]
    made = (b"%b %d\t%b %d\n" % (source, repeat, target, repeat) for repeat in count(1) for source, target in rows)
    with path.open("wb") as file:
        file.writelines(islice(made, round(pairs)))
    return path


def workers():
    model, text = os.environ.get("MTKIT_MODEL"), os.environ.get("MTKIT_MODEL_TEXT")
    if not (model and text):
        sys.exit("set MTKIT_MODEL to a model, and MTKIT_MODEL_TEXT to text in the language that it translates from")
    with scratch() as folder:
        pairs, small = write_pairs(folder / "pairs", 5_000_000 * SCALE), write_pairs(folder / "small", 100)
        measure(f"{MTKIT} langid fr en {small} -q")  # fills the caches
        _two_against_one("langid", f"{MTKIT} langid fr en {pairs} -q")

        lines = Path(text).read_bytes().splitlines()
        command = f"{MTKIT} backtranslate {shlex.quote(str(Path(model).resolve()))} {folder}/text -q"

        def write(size):
            (folder / "text").write_bytes(b"".join(line + b"\n" for line in islice(cycle(lines), size)))

        write(1)
        start = measure(f"{command} -j 1").wall
        write(2000)
        window = max(0.1, measure(f"{command} -j 1").wall - start)
        windows = 2 * max(1, round(ONE_WORKER_SECONDS * SCALE / window / 2))  # a worker takes 2,000 lines at a time
        write(2000 * windows)
        _two_against_one(f"backtranslate, {2000 * windows:,} lines", command)


def _two_against_one(what, command):
    for where, option in ("local", "-j "), ("Dask", "--cluster local:"):
        one, two = (measure(f"{command} {option}{size}").wall for size in (1, 2))
        show(f"{what}: two workers against one, {where}", one / two, at_least=1.7, note=f"[{two:.1f} s, {one:.1f} s]")


def twenty_million():
    with scratch() as folder:
        _run_pipeline(folder, 5000)  # fills the caches
        fixed, small, large = (_run_pipeline(folder, pairs) for pairs in (5000, PAIRS // 10, PAIRS))
        for name, (timing, _) in large.items():
            tenth = small[name][0]
            show(f"{name}: seconds for {PAIRS:,} pairs", timing.wall, note=f"[{tenth.wall:.1f} s for a tenth]")
            growth = (timing.cpu - fixed[name][0].cpu) / max(0.01, tenth.cpu - fixed[name][0].cpu) / 10
            show(f"{name}: CPU time a pair, against a tenth of the size", growth, at_most=1.25)
            show(f"{name}: MB in the largest process", timing.megabytes, at_most=2000)
        length = _project_filters(folder)
    for name in list(large)[1:]:
        (timing, size), (tenth, tenth_size) = large[name], small[name]
        seconds = timing.cpu + (timing.cpu - tenth.cpu) / (size - tenth_size) * (PROJECTED_PAIRS * length - size)
        show(f"PROJECTED minutes for 309M pairs: {name}, on one core", seconds / 60, note="[scaled by bytes]")


def _run_pipeline(folder, pairs):
    """Each stage's timing on one core, and the bytes that it read."""
    write_pairs(folder / "raw", pairs, SHORT_PAIR_BYTES)
    filters = " | ".join(f"{MTKIT} {name} -q" for name in FILTERS)
    stages = {
        "filter line": ("raw", f"cat raw | {filters} --report report -o kept"),
        "shuffle": ("kept", f"{MTKIT} shuffle kept -q --temp-dir . -o mixed"),
        "spm-train": ("mixed", f"{MTKIT} spm-train mixed -q -o pieces.model --vocab-size 8000"),
        "start of train": ("mixed", f"{MTKIT} train fr en mixed -q -o model --dev dev --preset tiny --steps 1"),
    }
    write_pairs(folder / "dev", 10, SHORT_PAIR_BYTES)
    found = {}
    for name, (file, command) in stages.items():
        found[name] = measure(f"cd {folder} && {command}", one_core=True), (folder / file).stat().st_size
    report = json.loads((folder / "report").read_text())
    if pairs == PAIRS:
        note = f"[{found['filter line'][1] / pairs:.0f} bytes a pair; {report['read'] - report['written']} duplicates]"
        show(f"pairs kept of {pairs:,}", report["written"], note=note)
    measure(f"cd {folder} && rm -r raw kept mixed model")
    return found


def _project_filters(folder):
    """From pairs of Europarl's usual length, which is returned, in bytes."""
    pairs = round(1_300_000 * SCALE)
    large, small = write_pairs(folder / "large", pairs), write_pairs(folder / "small", 100)

    def seconds(command):
        """CPU time for 309M pairs, without that of starting."""
        much, little = (
            measure(f"{MTKIT} {command} {file} -q -o {folder}/out", one_core=True) for file in (large, small)
        )
        return max(0.01, much.cpu - little.cpu) * PROJECTED_PAIRS / pairs

    work = {name: seconds(f"{name} -j 1") for name in FILTERS}
    counting = seconds("ratio-filter --shard 1/1000000")
    for cores in 16, 256:
        sharded = counting + sum(work[name] for name in FILTERS[:-1]) / cores + work["dedup"]
        show(f"PROJECTED minutes for 309M pairs: filters, {cores} shards", sharded / 60, note="[then one dedup]")
    return large.stat().st_size / pairs


def cluster():
    """Each command from file to file, in one process and then on Dask. Start-up is left out of both.

    Dask's heartbeats cost processor time for as long as a job lasts, so this needs a quiet machine.
    """
    jobs = {
        "clean": partial(_filter, Clean()),
        "langid": partial(_filter, LanguageFilter(["fr", "en"])),
        "ratio-filter": partial(_filter, RatioFilter()),
        "dedup": partial(_filter, Dedup()),
        "shuffle": lambda source, output, pool: shuffle(source, output, cluster=pool),
    }
    names = os.environ.get("MTKIT_COMMANDS", " ".join(jobs)).split()
    pairs = round(3_300_000 * SCALE)  # so that the parts have their full size
    seconds, serial_and_alone = {}, np.zeros(2)
    with scratch() as folder, Cluster("local:1") as pool:
        large, small = Source(write_pairs(folder / "large", pairs)), Source(write_pairs(folder / "small", 100))
        for name in names:
            spent = []
            for chosen, output in (None, folder / "alone"), (pool, folder / "shared"):
                jobs[name](small, output, chosen)  # loads the code
                before = _cluster_seconds(pool)
                jobs[name](large, output, chosen)
                spent.append(_cluster_seconds(pool) - before)
            measure(f"cd {folder} && cmp alone shared && rm alone shared")
            (alone, *_), (client, scheduler, worker, wall) = spent
            share = 100 * (client + scheduler) / alone
            note = (
                f"[{client:.2f} and {scheduler:.2f} s against {alone:.1f} s; worker {worker:.1f} s, wall {wall:.1f} s]"
            )
            show(f"{name}: client and scheduler, % of one process's time", share, at_most=3, note=note)
            seconds[name] = np.array([client + scheduler, worker]) * PROJECTED_PAIRS / pairs
            if name != "shuffle":
                serial_and_alone += client + scheduler, alone
    show("these filters together: the same share", 100 * np.divide(*serial_and_alone), at_most=3)
    line = [seconds[name] for name in names if name != "shuffle"]
    for cores in 16, 256:
        total = sum(max(serial, work / cores) for serial, work in line)
        show(
            f"PROJECTED minutes for 309M pairs: these filters, Dask, {cores} cores", total / 60, note="[no disk limit]"
        )


def _filter(step, source, output, pool):
    run(step, source, output, workers=pool or 1)


def _cluster_seconds(pool):
    """The processor time so far of this process, of the scheduler and of the workers; and the wall clock."""

    async def ask():
        scheduler = await pool.client.run_on_scheduler(os.times)
        return [scheduler, *(await pool.client.run(os.times)).values()]

    scheduler, *workers = (times.user + times.system for times in pool.wait(pool.start(ask())))
    return np.array([time.process_time(), scheduler, sum(workers), time.perf_counter()])


def preparation():
    """By processor time, so it needs no quiet machine. Two sizes are subtracted, which leaves out the fixed costs."""
    parallel.WARM_UP = -1  # the workers start at once
    sizes = round(150_000 * SCALE), round(450_000 * SCALE)
    with scratch() as folder:

        def first(lines):
            """Real pairs. Those of `write_pairs` all look like two sentences, which take longer to compare with dev."""
            measure(f"head -n {lines} {europarl('tsv')} > {folder}/{lines}.tsv")
            return Source(folder / f"{lines}.tsv")

        tokenizer = Preprocessor.learn(first(30_000), ["fr", "en"], folder / "subwords", vocab_size=8000)
        small, large = (_prepare(first(size), first(1000), tokenizer) for size in sizes)
    minutes = {}
    for name in large:
        own, others = (
            (much - little) * PROJECTED_PAIRS / (sizes[1] - sizes[0]) / 60
            for much, little in zip(large[name], small[name], strict=True)
        )
        note = f"[for 309M pairs, {own:.1f} and {others:.1f} minutes]"
        show(f"{name}: main process, % of the processor time", 100 * own / (own + others), note=note)
        minutes[name] = own, others
    for reading in "reading with --dev", "reading without":
        for cores in 1, 16, 64:
            total = sum(max(own, (own + others) / cores) for own, others in (minutes[reading], minutes["encoding"]))
            show(f"PROJECTED minutes for 309M pairs: {reading}, encoding, {cores} cores", total)


def _prepare(pairs, dev, tokenizer):
    """For each stage, the processor seconds of the main process and of its workers."""
    seconds = {}

    def spent():
        return [sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]

    def timed(name, function, *arguments):
        before = spent()
        result = function(*arguments, lambda status: None)
        seconds[name] = [end - start for start, end in zip(before, spent(), strict=True)]
        return result

    with scratch() as folder:
        for name, given in ("reading without", None), ("reading with --dev", dev):
            request = Request(["fr", "en"], pairs, folder, given, settings={"threads": 2}, check_columns=False)
            text = timed(name, data.read, request, folder)
        timed("encoding", encode, text, tokenizer, Settings(threads=2, augmentation=1), folder / "ids")
    return seconds


if __name__ == "__main__":
    main(workers, twenty_million, cluster, preparation)
