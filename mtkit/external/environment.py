"""A toolkit's own Python environment: the pinned one in the cache, or the user's."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import ClassVar

from mtkit.cache import cache_folder
from mtkit.errors import JobError, UsageError
from mtkit.external.process import Command, run
from mtkit.streams.files import write_text
from mtkit.streams.locks import waiting_for_lock

Stage = tuple[str, Command]  # a progress message, and the command to run

PYTHON = "3.11"  # the one version that the pins are tested on
SCRIPTS = Path(__file__).with_name("scripts")
PATCHES = SCRIPTS / "mtkit_patches.py"

# pip 24.1 and later reject the metadata of omegaconf 2.0.6.
BASE = "pip==24.0 setuptools==84.2.1 numpy==2.4.6"
# torch, sacreBLEU, CTranslate2, and all that they need; a CUDA build of torch adds its own pins.
LIBRARIES = """
    torch==2.13.0 filelock==4.7.0 fsspec==2026.9.0 Jinja2==3.1.6 MarkupSafe==3.0.4 mpmath==1.3.0 networkx==3.6.1
    sympy==1.14.0 typing_extensions==4.16.0 sacrebleu==2.6.0 colorama==0.4.6 lxml==6.2.1 portalocker==4.5.0
    regex==2026.12.32 tabulate==0.10.0 ctranslate2==4.9.5 PyYAML==6.0.5
"""
_VERSIONS = """
import sys
from importlib.metadata import distributions
for name in sys.argv[1:]:
    print(next((found.version for found in distributions(name=name)), "none"))
"""


@dataclass(frozen=True)
class Environment:
    name: str
    package: str
    version: str
    pins: str  # what the package really needs, whatever it declares
    build_pins: str = ""  # its build dependencies, if it has no wheel

    python_version: ClassVar[str] = PYTHON

    @property
    def folder(self) -> Path:
        return cache_folder("environments", self.name)

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def script(self) -> Path:
        return SCRIPTS / f"run_{self.name}.py"

    @property
    def remedy(self) -> str:
        return f"mtkit backend install {self.name}"

    def installed(self) -> bool:
        """Was the installation completed, at this path, from the current pins, on a Python that still exists?"""
        marker = self.folder / "complete"
        return marker.is_file() and marker.read_text() == self._fingerprint() and self.python.exists()

    def interpreter(self, chosen: Path | None) -> Path:
        """The user's Python, named itself or by its environment's folder; by default, the pinned one."""
        if chosen is None:
            return self.python
        # Never resolve the link: an environment is identified by the path of its own `python`.
        return Path(shutil.which(chosen / "bin" / "python" if chosen.is_dir() else chosen) or chosen).absolute()

    def check(self, chosen: Path | None) -> None:
        if chosen is None:
            if not self.installed():
                raise JobError(f"the {self.name} backend is not installed; run: {self.remedy}")
            return
        versions = _output_lines([self.interpreter(chosen), "-c", _VERSIONS, self.package, "ctranslate2"])
        if len(versions) != 2:
            raise UsageError(f"--python {chosen} is not a Python of version 3.8 or later; name an environment's")
        wanted = {self.package: self.version.rpartition(".")[0], "ctranslate2": "4"}
        for (package, series), version in zip(wanted.items(), versions, strict=True):
            if not version.startswith(f"{series}."):
                raise UsageError(
                    f"--python {chosen} needs {package} {series} and has {version}; "
                    f"install it there, or leave out --python and run: {self.remedy}"
                )

    def variables(self, chosen: Path | None = None) -> dict[str, str]:
        """A child's environment variables."""
        # In the pinned environment, foreign packages must not come first, and modules are compiled on first use.
        unwanted = ["PYTHONSAFEPATH"]
        if not chosen:
            unwanted += ["PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE"]
        kept = {name: value for name, value in os.environ.items() if name not in unwanted}
        # By default glibc returns each step's tensors to the kernel, which causes page faults in the next step.
        memory = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
        # The toolkits' checkpoints are pickles of their own classes, which torch no longer loads by default.
        return memory | kept | {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}

    def install(
        self, base: Path | None = None, force: bool = False, on_progress: Callable[[str], None] = print
    ) -> None:
        """Make the environment on the Python `base`, unless it is there already."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with waiting_for_lock(self.folder.with_suffix(".lock")):
            if self.installed() and not force:
                return
            python = _base_python(base, self.remedy, self.python_version)
            if self.build_pins and not shutil.which(os.environ.get("CXX", "c++").split()[0]):
                raise JobError(f"{self.package} must be compiled, but there is no C++ compiler; install g++ or clang")
            self._remove()
            try:
                self._build(python, on_progress)
            except BaseException:
                self._remove()
                raise

    def _build(self, base: str, on_progress: Callable[[str], None]) -> None:
        log = self.folder.with_suffix(".log")
        log.unlink(missing_ok=True)
        making: Stage = (f"making {self.folder}", [base, "-m", "venv", self.folder])
        for message, command in chain([making], self._stages()):
            on_progress(message)
            run(message, command, log, env=self.variables(), cwd=self.folder.parent)
        write_text(self.folder / "complete", self._fingerprint())

    @property
    def _pip(self) -> Command:
        return [self.python, "-m", "pip", "install", "--no-compile", "--disable-pip-version-check"]

    def _stages(self) -> Iterator[Stage]:
        """The installation commands. Each one has run before the next is generated."""
        yield "installing build tools", [*self._pip, "--no-deps", *BASE.split(), *self.build_pins.split()]
        # Before torch, or fairseq would also compile extensions that translation never uses.
        toolkit = [f"{self.package}=={self.version}", *self.pins.split()]
        yield f"installing {toolkit[0]}", [*self._pip, "--no-deps", "--no-build-isolation", *toolkit]
        yield "installing torch and CTranslate2", [*self._pip, "--no-warn-conflicts", *LIBRARIES.split()]
        packages = self.folder / "lib" / f"python{PYTHON}" / "site-packages"
        shutil.copy(PATCHES, packages)  # so that the toolkit's own commands work too
        write_text(packages / "mtkit_patches.pth", "import mtkit_patches\n")
        yield f"importing {self.package}", [self.python, "-c", _IMPORT, self.script]

    def _remove(self) -> None:
        (self.folder / "complete").unlink(missing_ok=True)  # first, in case the removal is interrupted
        shutil.rmtree(self.folder, ignore_errors=True)

    def _fingerprint(self) -> str:
        pins = " ".join([PYTHON, BASE, LIBRARIES, self.version, self.pins, self.build_pins]).split()
        return hashlib.sha256(repr((pins, str(self.folder.resolve()), PATCHES.read_bytes())).encode()).hexdigest()


_IMPORT = "import os, runpy, sys; sys.path.insert(0, os.path.dirname(sys.argv[1])); runpy.run_path(sys.argv[1])"


def _base_python(chosen: Path | None, command: str, version: str = PYTHON) -> str:
    """A Python of the pinned version: the chosen one, else mtkit's own, else the one on the PATH."""
    named = f"python{version}"
    # A pyenv shim runs only a version that has been selected.
    candidates: list[Command] = [[sys.executable], [named], ["env", f"PYENV_VERSION={version}", named]]
    for candidate in [[chosen]] if chosen else candidates:
        found = _output_lines(
            [*candidate, "-c", "import sys; print('%d.%d' % sys.version_info[:2]); print(sys.executable)"]
        )
        if found[:1] == [version]:
            return found[1]
    cause = f"{chosen} is not that" if chosen else f"there is no {named} on the PATH"
    raise UsageError(f"this toolkit needs Python {version}, and {cause}; install it, then run: {command} --python PATH")


def _output_lines(command: Command) -> list[str]:
    """The lines that a quick command prints; none if it cannot be run."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return os.fsdecode(done.stdout).splitlines()
