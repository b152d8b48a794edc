"""The trainers, by name: one adapter for each, and those that plug-ins add."""

from importlib import import_module
from typing import Any

from mtkit.backends.interface import Backend
from mtkit.errors import UsageError
from mtkit.models.capabilities import Capability

__all__ = ["Backend", "Capability", "backend_names", "check_capabilities", "get_backend"]

BUILT_IN = ("native", "fairseq", "opennmt", "huggingface", "phrase")  # modules of this package that hold a `backend`
NATIVE, PHRASE = "native", "phrase"
AUTO = "auto"  # the native backend, compared with the phrase-based one where that may be better
ENTRY_POINTS = "mtkit.backends"  # the group in which plug-ins add others


def backend_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *sorted(_plug_ins().names)]))


def get_backend(name: str) -> Backend:
    if name == AUTO:
        name = NATIVE
    if name in BUILT_IN:
        return import_module(f"{__name__}.{name}").backend
    if name not in backend_names():
        raise UsageError(f"there is no backend {name!r}; choose from {', '.join(backend_names())}")
    try:
        found = _plug_ins()[name].load()
    except ImportError as error:
        raise UsageError(f"the plug-in backend {name} does not load ({error}); repair or uninstall it") from None
    backend = getattr(found, "backend", found)
    if not isinstance(backend, Backend):
        raise UsageError(f"the plug-in backend {name} is not a mtkit.backends.Backend; upgrade or uninstall it")
    return backend


def check_capabilities(backend: Backend, required: frozenset[Capability]) -> None:
    """Refuse a job that asks for more than the backend can do, and name the backends that can."""
    if lacking := required - backend.capabilities:
        able = [name for name in backend_names() if required <= get_backend(name).capabilities]
        remedy = f"use --backend {' or '.join(able)}" if able else "no backend can do all of this job"
        raise UsageError(f"the {backend.name} backend lacks {', '.join(sorted(lacking))}; {remedy}")


def _plug_ins() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINTS)
