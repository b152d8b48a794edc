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

PATIENCE = 20  # seconds to wait for the scheduler to answer, or for a worker to exist
MOST_LOCAL = 1024
_FAREWELL = 2  # seconds for tidying up, which a lost scheduler would hold up
_ADDRESS = re.compile(r"([a-z]+://)?(\[[\w:.%]+\]|[\w.-]+):(?P<port>[0-9]{1,5})")


class Cluster:
    """`address` is a scheduler's, or `local:N` for N workers of our own. Use it in a `with` block."""

    def __init__(self, address: str, patience: float | None = None) -> None:
        self.address = address
        self.patience = _patience() if patience is None else patience
        self.workers: list[str] = []  # their addresses, as last seen
        self.client: Any = None  # Dask's; asynchronous, so only for coroutines given to `start`
        self._local, self._looked = 0, 0.0
        match = _ADDRESS.fullmatch(address)
        if address.partition(":")[0] == "local":
            self._local = int(match["port"]) if match else 0
            if not 1 <= self._local <= MOST_LOCAL:
                raise UsageError(f"--cluster {address}: say how many workers, from 1 to {MOST_LOCAL}, as in local:4")
        elif not match or int(match["port"]) > 65535:
            raise UsageError(f"--cluster takes a scheduler's address, as in tcp://head:8786, or local:N; not {address}")

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # A local cluster starts while we import Dask.
            local = self._local and find_spec("distributed") and stack.enter_context(loopback.started(self._local))
            require("distributed", "cluster")
            self._run_loop(stack)
            stack.callback(self.tidy, lambda: self.client.close())
            address = local() if local else self.address
            self._ask(lambda: self._connect(address))
            self._look()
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
        """What `ordered_map` does with a cluster."""
        if self.client is None:
            raise UsageError("a Cluster works only inside its `with` block")
        from mtkit.streams.cluster.dispatch import Dispatch

        self._look()
        return Dispatch(self, function).map(items)

    def start(self, coroutine: Coroutine[Any, Any, Result]) -> futures.Future[Result]:
        """Run a coroutine in the client's thread."""
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        except RuntimeError:  # the loop has closed
            coroutine.close()
            raise

    def wait(self, pending: futures.Future[Result]) -> Result:
        """The result of `start`, for as long as there are workers that could give it."""
        while not futures.wait([pending], 1).done:
            self._look()
        if time.monotonic() > self._looked + 1:  # workers may have joined
            self._look()
        try:
            return pending.result()
        except Exception as error:
            if type(error).__name__ == "KilledWorker":
                raise JobError(
                    "one piece of work killed several workers, perhaps for lack of memory; give each worker more"
                ) from None
            self._look()
            self._check_versions()
            raise JobError(f"the cluster at {self.address} failed ({_cause(error)}); see its logs") from None

    def tidy(self, request: Callable[[], Any]) -> None:
        """Make a request whose failure would only hide what went wrong before."""
        with suppress(Exception):
            self.start(_awaited(request)).result(_FAREWELL)

    def _run_loop(self, stack: ExitStack) -> None:
        """The client lives in a thread that we never wait for without a limit, whatever the network does."""
        ended: futures.Future[None] = futures.Future()
        self._loop = asyncio.new_event_loop()

        def serve() -> None:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                asyncio.set_event_loop(self._loop)
                runner.run(_awaited(lambda: asyncio.wrap_future(ended)))

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        stack.callback(thread.join, _FAREWELL)
        stack.callback(ended.set_result, None)

    async def _connect(self, address: str) -> None:
        from distributed import Client

        direct = True if self._local else None  # elsewhere, only the scheduler may be within reach
        self.client = Client(
            address, asynchronous=True, set_as_default=False, timeout=self.patience, direct_to_workers=direct
        )
        await self.client

    def _ask(self, request: Callable[[], Any]) -> Any:
        pending = self.start(_awaited(request))
        try:
            return pending.result(self.patience)
        except Exception as error:  # each of Dask's transports has errors of its own
            pending.cancel()
            late = isinstance(error, TimeoutError) or "Timed out" in str(error)
            cause = f"no answer in {self.patience:g} seconds" if late else _cause(error)
            raise JobError(
                f"cannot reach the Dask scheduler at {self.address} ({cause}); check the address, and that it runs"
            ) from None

    def _look(self) -> None:
        """See which workers there are, and wait a while if there is none."""
        deadline = time.monotonic() + (0 if self._local else self.patience)
        while not (workers := self._ask(lambda: self.client.nthreads())):
            if time.monotonic() < deadline:
                time.sleep(0.2)
            elif self._local:
                raise JobError(f"every worker of {self.address} died, perhaps for lack of memory; try fewer")
            else:
                raise JobError(
                    f"the cluster at {self.address} has had no worker for {self.patience:g} seconds; "
                    "start some, or wait longer with MTKIT_CLUSTER_WAIT=SECONDS"
                )
        self.workers, self._looked = sorted(workers), time.monotonic()

    def _check_versions(self) -> None:
        """Ask by a function of Python's own, which a process without mtkit has too."""
        from mtkit.streams.cluster.remote import other_version

        async def versions() -> dict[str, Any]:
            question = resolve_name, "mtkit:__version__"
            answers = await self.client.run(*question, on_error="return")
            found = {f"the worker {worker}": answer for worker, answer in answers.items()}
            try:
                return found | {"the scheduler": await self.client.run_on_scheduler(*question)}
            except ImportError as error:
                return found | {"the scheduler": error}

        for who, answer in self._ask(versions).items():
            if answer != __version__ and not isinstance(answer, OSError):  # a worker may just have left
                raise other_version(who, answer if isinstance(answer, str) else None, __version__)


async def _awaited(request: Callable[[], Any]) -> Any:
    return await request()


def _cause(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def _patience() -> float:
    stated = os.environ.get("MTKIT_CLUSTER_WAIT") or PATIENCE
    with suppress(ValueError):
        if 0 < float(stated) < math.inf:
            return min(float(stated), threading.TIMEOUT_MAX)
    raise UsageError(f"MTKIT_CLUSTER_WAIT is a number of seconds above 0, not {stated}")
