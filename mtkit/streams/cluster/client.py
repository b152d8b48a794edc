"""A Dask cluster as the workers of the ordered map.

with Cluster("tcp://head:8786") as cluster:
    run(step, source, "out.tsv", workers=cluster)
"""

import asyncio
import math
import os
import re
import threading
import time
from collections.abc import Callable, Coroutine, Generator, Iterable
from concurrent import futures
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, Self, TypeVar

from mtkit.errors import JobError, UsageError, require
from mtkit.streams.cluster import loopback
from mtkit.version import __version__

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_TIMEOUT = 20  # seconds to wait for the scheduler to answer, or for a worker to exist
MAX_LOCAL_WORKERS = 1024
_MAX_POLL_SECONDS = 4  # between questions to the scheduler, while a long task runs
_SHUTDOWN_TIMEOUT = 2  # seconds; a lost scheduler would block the clean-up for ever
_ADDRESS = re.compile(r"([a-z]+://)?(\[[\w:.%]+\]|[\w.-]+):(?P<port>[0-9]{1,5})")


class Cluster:
    """`address` is a scheduler's address, or `local:N` to start N local workers. Use it in a `with` block."""

    def __init__(self, address: str, timeout: float | None = None) -> None:
        self.address = address
        self.timeout = _timeout_from_environment() if timeout is None else timeout
        self.workers: list[str] = []  # their addresses, as last seen
        self.client: Any = None  # the asynchronous Dask client; use it only in coroutines passed to `start`
        self._local_workers = 0
        self._refreshed_at = 0.0
        match = _ADDRESS.fullmatch(address)
        if address.partition(":")[0] == "local":
            self._local_workers = int(match["port"]) if match else 0
            if not 1 <= self._local_workers <= MAX_LOCAL_WORKERS:
                raise UsageError(f"--cluster {address}: give 1 to {MAX_LOCAL_WORKERS} workers, as in local:4")
        elif not match or int(match["port"]) > 65535:
            raise UsageError(f"--cluster takes a scheduler's address, as in tcp://head:8786, or local:N; not {address}")

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # A local cluster starts while we import Dask.
            local_address = None
            if self._local_workers and find_spec("distributed"):
                local_address = stack.enter_context(loopback.started(self._local_workers))
            require("distributed", "cluster")
            self._run_loop(stack)
            stack.callback(self.clean_up, lambda: self.client.close())
            address = local_address() if local_address else self.address
            self._request(lambda: self._connect(address))
            self._refresh_workers()
            self._check_versions()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()
        self.client = None

    @property
    def size(self) -> int:
        return len(self.workers)

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[tuple[Item, Result], None, None]:
        """The implementation of `ordered_map` for a cluster."""
        if self.client is None:
            raise UsageError("a Cluster works only inside its `with` block")
        from mtkit.streams.cluster.dispatch import Dispatch

        self._refresh_workers()
        return Dispatch(self, function).map(items)

    def start(self, coroutine: Coroutine[Any, Any, Result]) -> futures.Future[Result]:
        """Run a coroutine in the client's thread."""
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        except RuntimeError:  # the loop has closed
            coroutine.close()
            raise

    def wait(self, pending: futures.Future[Result]) -> Result:
        """Wait for the result of `start`, as long as the cluster has workers."""
        seconds = 1
        while not futures.wait([pending], seconds).done:
            self._refresh_workers()
            seconds = min(2 * seconds, _MAX_POLL_SECONDS)
        if time.monotonic() > self._refreshed_at + 1:  # workers may have joined
            self._refresh_workers()
        try:
            return pending.result()
        except Exception as error:
            if type(error).__name__ == "KilledWorker":
                raise JobError(
                    "one task killed several workers, perhaps for lack of memory; give each worker more memory"
                ) from None
            self._refresh_workers()
            self._check_versions()
            raise JobError(f"the cluster at {self.address} failed ({_cause(error)}); see its logs") from None

    def clean_up(self, request: Callable[[], Any]) -> None:
        """Make a clean-up request and ignore its errors, which would only hide an earlier one."""
        with suppress(Exception):
            self.start(_awaited(request)).result(_SHUTDOWN_TIMEOUT)

    def _run_loop(self, stack: ExitStack) -> None:
        """Run the client's event loop in a thread. Every wait for it has a timeout, in case the network fails."""
        ended: futures.Future[None] = futures.Future()
        self._loop = asyncio.new_event_loop()

        def serve() -> None:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                asyncio.set_event_loop(self._loop)
                runner.run(_awaited(lambda: asyncio.wrap_future(ended)))

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        stack.callback(thread.join, _SHUTDOWN_TIMEOUT)
        stack.callback(ended.set_result, None)

    async def _connect(self, address: str) -> None:
        from distributed import Client

        direct = True if self._local_workers else None  # on a remote cluster, the workers may be unreachable
        self.client = Client(
            address, asynchronous=True, set_as_default=False, timeout=self.timeout, direct_to_workers=direct
        )
        await self.client

    def _request(self, request: Callable[[], Any]) -> Any:
        pending = self.start(_awaited(request))
        try:
            return pending.result(self.timeout)
        except Exception as error:  # each of Dask's transports has errors of its own
            pending.cancel()
            timed_out = isinstance(error, TimeoutError) or "Timed out" in str(error)
            cause = f"no answer in {self.timeout:g} seconds" if timed_out else _cause(error)
            raise JobError(
                f"cannot reach the Dask scheduler at {self.address} ({cause}); check its address and that it is running"
            ) from None

    def _refresh_workers(self) -> None:
        """Update the list of workers. If there are none, wait for one until the timeout."""
        deadline = time.monotonic() + (0 if self._local_workers else self.timeout)
        while not (workers := self._request(lambda: self.client.nthreads())):
            if time.monotonic() < deadline:
                time.sleep(0.2)
            elif self._local_workers:
                raise JobError(f"every worker of {self.address} died, perhaps for lack of memory; try fewer")
            else:
                raise JobError(
                    f"the cluster at {self.address} has had no worker for {self.timeout:g} seconds; "
                    "start some, or wait longer with MTKIT_CLUSTER_WAIT=SECONDS"
                )
        self.workers, self._refreshed_at = sorted(workers), time.monotonic()

    def _check_versions(self) -> None:
        """Ask through a standard-library function, which also works in a process without mtkit."""
        from mtkit.streams.cluster.remote import version_error

        async def versions() -> dict[str, Any]:
            call = resolve_name, "mtkit:__version__"
            answers = await self.client.run(*call, on_error="return")
            found = {f"the worker {worker}": answer for worker, answer in answers.items()}
            try:
                return found | {"the scheduler": await self.client.run_on_scheduler(*call)}
            except ImportError as error:
                return found | {"the scheduler": error}

        for process, answer in self._request(versions).items():
            if answer != __version__ and not isinstance(answer, OSError):  # a worker may just have left
                raise version_error(process, answer if isinstance(answer, str) else None, __version__)


async def _awaited(request: Callable[[], Any]) -> Any:
    return await request()


def _cause(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def _timeout_from_environment() -> float:
    value = os.environ.get("MTKIT_CLUSTER_WAIT") or DEFAULT_TIMEOUT
    with suppress(ValueError):
        if 0 < float(value) < math.inf:
            return min(float(value), threading.TIMEOUT_MAX)
    raise UsageError(f"MTKIT_CLUSTER_WAIT must be a positive number of seconds, not {value}")
