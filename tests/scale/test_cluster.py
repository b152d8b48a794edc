import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

import pytest
from support import COMMAND, check_errors_arrive_in_order, mtkit, write

from mtkit import __version__
from mtkit.errors import JobError, UsageError
from mtkit.filters.dedup import Dedup
from mtkit.streams import ShippedFiles, Source, ordered_map, run
from mtkit.streams.cluster import Cluster

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")


class Dask(NamedTuple):
    address: str
    folder: Path


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """Its workers are in another folder than the commands, so relative names of models mean nothing to them."""
    folder = tmp_path_factory.mktemp("dask")
    command, file = [sys.executable, Path(__file__).with_name("keeper.py"), folder], folder / "scheduler.json"
    with subprocess.Popen(command, stdin=PIPE, stderr=DEVNULL, cwd=folder, start_new_session=True):
        wait_for(lambda: file.exists() and file.read_text().strip().endswith("}"))
        yield Dask(json.loads(file.read_text())["address"], folder)


@pytest.fixture
def pool(dask):
    with Cluster(dask.address, timeout=180) as cluster:
        wait_for(lambda: list(ordered_map(abs, [], cluster)) or cluster.size == 2)
        yield cluster


def test_output_is_that_of_one_worker_even_if_a_worker_is_killed(spread, do, dask, pool):
    (dask.folder / "kill").touch()
    assert do(spread, f"--cluster {dask.address}") == do(spread)
    assert do(spread)[0] and not (dask.folder / "kill").exists()


def test_workers_may_die_in_every_phase_of_a_job_on_shared_files(dask, pool, inputs, tmp_path):
    class Killing:
        size, phases = 2, 0

        def map(self, function, items):
            assert not (dask.folder / "kill").exists()
            (dask.folder / "kill").touch()
            self.phases += 1
            return pool.map(function, items)

    source, killing = Source(inputs / "crawl.tsv", block_bytes=20_000), Killing()
    assert run(Dedup(), source, tmp_path / "out", workers=killing) == run(Dedup(), source, tmp_path / "expected")
    assert (tmp_path / "out").read_bytes() == (tmp_path / "expected").read_bytes()
    assert killing.phases == 6 and len(list(tmp_path.iterdir())) == 2


def test_a_function_and_its_files_reach_each_worker_once_and_are_cleared_away(dask, pool, tmp_path):
    (tmp_path / "model/work").mkdir(parents=True)
    write(tmp_path / "model/work/large", "x"), write(tmp_path / "model/weights", "42")
    shipped = ShippedFiles(tmp_path / "model", without=["work"])

    def look(_):
        return os.getpid(), str(shipped), [(file.name, file.read_text()) for file in shipped.iterdir()]

    results = [result for _, result in ordered_map(look, range(30), pool)]
    assert len({result[0] for result in results}) == len({result[1] for result in results}) == 2
    assert all(files == [("weights", "42")] for *_, files in results)
    wait_for(lambda: not any(Path(copy).exists() for _, copy, _ in results))


def test_workers_read_their_own_ranges(inputs, pool):
    class Unsendable(bytes):
        def __reduce__(self):
            raise AssertionError("the text was sent")

    for files in ["crawl.tsv"], ["text.fr", "text.en"]:
        blocks = list(Source(*(inputs / file for file in files), block_bytes=9000).unchecked_blocks())
        for block in blocks:
            block.data = Unsendable(block.data)
        assert [seen for _, seen in ordered_map(lambda block: block, blocks, pool)] == blocks


@pytest.mark.parametrize("change", [Path.unlink, lambda file: file.write_text(file.read_text().upper())])
def test_workers_that_see_no_file_or_another_get_the_text(pool, tmp_path, change):
    file = write(tmp_path / "text", "some text\n" * 9000)
    blocks = list(Source(file, block_bytes=9000).blocks())
    change(file)
    assert b"".join(data for _, data in ordered_map(lambda block: block.data, blocks, pool)) == b"some text\n" * 9000


def test_errors_arrive_in_order_from_workers_and_from_the_input(pool):
    check_errors_arrive_in_order(pool)


def test_work_that_cannot_be_pickled_is_refused(pool):
    with pytest.raises(UsageError, match="cannot be sent"):
        list(ordered_map(threading.Lock().acquire, [False], pool))


def test_work_that_kills_every_worker_is_given_up(pool):
    with pytest.raises(JobError, match="killed several workers"):
        list(ordered_map(os._exit, [1], pool))


def test_another_version_is_refused_at_the_start_and_later(dask, pool):
    def become(version):
        import mtkit.streams.cluster.remote

        mtkit.__version__ = mtkit.streams.cluster.remote.__version__ = version

    with distributed.Client(dask.address, set_as_default=False) as client:
        client.run(become, "0.0.1", workers=pool.workers[:1])
        try:
            with pytest.raises(JobError, match=r"the worker tcp://\S+ has mtkit 0\.0\.1"):
                Cluster(dask.address).__enter__()
            with pytest.raises(JobError, match=r"the worker tcp://\S+ has mtkit 0\.0\.1"):
                list(ordered_map(abs, range(9), pool))
        finally:
            client.run(become, __version__)


def test_a_cluster_with_no_workers_is_given_up():
    network = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **network) as empty,
        pytest.raises(JobError, match="has had no worker for 2 seconds"),
    ):
        Cluster(empty.scheduler_address, timeout=2).__enter__()


def test_a_scheduler_that_dies_ends_the_work():
    with Cluster("local:1") as cluster, pytest.raises(JobError, match="cannot reach the Dask scheduler"):
        for number, scheduler in ordered_map(lambda _: os.getppid(), range(10**6), cluster):
            if number == 3:
                cluster.timeout = 1
                os.kill(scheduler, signal.SIGKILL)


def test_an_unreachable_scheduler_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        options = "--cluster", f"127.0.0.1:{silent.getsockname()[1]}", "-o", tmp_path / "out"
        error = mtkit("clean", *options, stdin="a\n", status=1, env=os.environ | {"MTKIT_CLUSTER_WAIT": "0.5"}).err
    assert "cannot reach the Dask scheduler" in error and error.count("\n") == 1 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("address", ["", "local", "local:0", "local:x", "local:9999", "head", "head:99999", "a b:1"])
def test_a_bad_address_is_bad_usage(address):
    with pytest.raises(UsageError, match="--cluster"):
        Cluster(address)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_local_cluster_listens_on_loopback_alone_and_ends_with_its_command(tmp_path, number):
    command = [*COMMAND, "clean", "--cluster", "local:2"]
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "bufsize": 0, "start_new_session": True}
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, **options) as job:
        watchdog = threading.Timer(180, job.kill)
        watchdog.start()
        job.stdin.write(b"Sun  rises\n")
        assert job.stdout.readline() == b"Sun rises\n"  # output flows while input is open
        processes = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
        hosts = {link.laddr.ip for member in processes for link in member.net_connections() if link.status == "LISTEN"}
        os.killpg(job.pid, number)  # as a terminal does
        assert job.stderr.read().strip() == b"" and job.wait() == (130 if number == signal.SIGINT else -number)
        watchdog.cancel()
    assert len(processes) == 4 and hosts == {"127.0.0.1"}
    wait_for(lambda: all(map(has_ended, processes)))
    assert not list(tmp_path.iterdir())


def has_ended(process):
    try:
        return process.status() == "zombie"
    except psutil.NoSuchProcess:
        return True
