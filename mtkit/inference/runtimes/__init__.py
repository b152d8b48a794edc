"""The one place where runtimes are opened, and where options that a runtime lacks are refused."""

from collections.abc import Callable
from pkgutil import resolve_name

from mtkit.errors import DataError, UsageError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.runtimes.interface import Feature, Runtime, RuntimeSpec

RUNTIMES = {
    "ctranslate2": "mtkit.inference.runtimes.ctranslate2:CTranslate2Runtime",
    "numpy": "mtkit.inference.runtimes.numpy.runtime:NumpyRuntime",
    "torch": "mtkit.inference.runtimes.torch.runtime:open_weights",
    "phrase": "mtkit.inference.runtimes.phrase:PhraseRuntime",
    "remote": "mtkit.inference.runtimes.remote.runtime:RemoteRuntime",
}
ENTRY_POINTS = "mtkit.runtimes"  # the group in which plug-ins add others


def open_runtime(name: str, spec: RuntimeSpec) -> Runtime:
    runtime = _factory(name)(spec)
    _check_runtime_options(name, runtime, spec.options)
    return runtime


def check_search_options(name: str, runtime: Runtime, options: SearchOptions) -> None:
    if options.shortlist and Feature.SHORTLIST not in runtime.features:
        raise UsageError(f"{name} has no shortlist, as only large vocabularies trained here get one; drop --shortlist")
    if options.sample:
        require_feature(name, runtime, Feature.SAMPLING)
    if options.length_penalty != SearchOptions.length_penalty:
        require_feature(name, runtime, Feature.LENGTH_PENALTY)


def require_feature(name: str, runtime: Runtime, feature: Feature) -> None:
    if feature not in runtime.features:
        other = "a model folder" if Feature.REMOTE in runtime.features else "a neural model"
        raise UsageError(f"{name} does not support {feature}; leave it out, or use {other}")


def _check_runtime_options(name: str, runtime: Runtime, options: RuntimeOptions) -> None:
    if options.device_type not in ("auto", runtime.device):
        raise UsageError(f"this model's runtime ({name}) runs only on the {runtime.device}; drop --device")
    if options.precision not in ("auto", runtime.precision):
        raise UsageError(f"this model's runtime ({name}) computes only in {runtime.precision}; drop --precision")


def _factory(name: str) -> Callable[[RuntimeSpec], Runtime]:
    if name in RUNTIMES:
        return resolve_name(RUNTIMES[name])
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS, name=name):
        try:
            return entry.load()
        except ImportError as error:
            raise UsageError(f"the plug-in runtime {name} does not load ({error}); repair or reinstall it") from None
    raise DataError(f"this model needs the runtime {name!r}; install the plug-in that provides it")
