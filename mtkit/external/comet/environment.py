"""COMET's pinned environment, and a process in it that holds one model."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from mtkit.external.environment import Environment, Stage
from mtkit.external.process import Command, child, failure

# COMET needs NumPy 1 and Transformers 4. TorchMetrics 0.10 imports pkg_resources, which later setuptools lack.
_PINS = """
    aiohappyeyeballs==2.7.1 aiohttp==3.14.5 aiosignal==1.4.0 attrs==26.2.0 certifi==2026.10.19.post1
    charset-normalizer==3.5.3 colorama==0.4.6 entmax==1.3 filelock==4.7.0 frozenlist==1.8.0 fsspec==2026.9.0
    hf-xet==1.8.2 huggingface_hub==0.36.2 idna==3.22 Jinja2==3.1.6 jsonargparse==3.13.1 lightning-utilities==0.15.3
    lxml==6.2.1 MarkupSafe==3.0.4 mpmath==1.3.0 multidict==7.3.0 networkx==3.6.1 numpy==1.26.4 packaging==26.4
    pandas==3.0.6 portalocker==4.5.0 propcache==0.5.4 protobuf==4.25.9 python-dateutil==4.0.0 pytorch-lightning==2.6.6
    PyYAML==6.0.5 regex==2026.12.32 requests==2.34.2 sacrebleu==2.6.0 safetensors==0.8.0 scipy==1.17.1
    sentencepiece==0.2.3 setuptools==80.10.2 sympy==1.14.0 tabulate==0.10.0 tokenizers==0.22.2 torch==2.13.0
    torchmetrics==0.10.3 tqdm==4.70.2 transformers==4.57.6 typing_extensions==4.16.0 tzdata==2026.6 urllib3==2.8.1
    yarl==1.25.1
"""


class _Comet(Environment):
    def variables(self, chosen: Path | None = None) -> dict[str, str]:
        found = super().variables(chosen)
        del found["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"]
        return found | {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

    def _stages(self) -> Iterator[Stage]:
        # With dependencies, because a CUDA build of torch adds its own.
        packages = [f"{self.package}=={self.version}", *self.pins.split()]
        yield f"installing {packages[0]} and torch", [*self._pip, *packages]
        yield f"importing {self.package}", [self.python, "-I", "-c", "import comet"]

    def _fingerprint(self) -> str:
        pins = [self.python_version, self.version, *self.pins.split()]
        return hashlib.sha256(repr((pins, str(self.folder.resolve()))).encode()).hexdigest()


ENVIRONMENT = _Comet("comet", "unbabel-comet", "2.2.7", _PINS)


class CometProcess:
    """Calls the methods of `Worker` in run_comet.py. Its output goes to a log, which only a failure keeps."""

    def __init__(self) -> None:
        ENVIRONMENT.check(None)
        handle, log = tempfile.mkstemp(".log", "mtkit-comet-")
        os.close(handle)
        self._log = Path(log)
        self._failed = False
        self._stack = ExitStack()
        self._connection, other_end = Pipe()
        with other_end:
            command: Command = [ENVIRONMENT.python, "-I", "-X", "utf8", ENVIRONMENT.script, str(other_end.fileno())]
            started = child(command, self._log, env=ENVIRONMENT.variables(), pass_fds=[other_end.fileno()])
            self._process = self._stack.enter_context(started)

    def call(self, what: str, method: str, *arguments: Any, while_waiting: Callable[[], None]) -> Any:
        """The method's result. `what` names the step in the error message if the process ends instead."""
        with suppress(ConnectionError):  # the cause is reported below
            self._connection.send_bytes(json.dumps([method, *arguments]).encode())
        while not self._connection.poll(0.5):
            while_waiting()
        try:
            return json.loads(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            self._failed = True
            raise failure(what, self._process.wait(), self._log) from None

    def close(self) -> None:
        self._stack.close()
        self._connection.close()
        if not self._failed:
            self._log.unlink(missing_ok=True)
