"""Choose the device and the precision for CTranslate2.

A GPU that the driver shows may still not work: CTranslate2 loads cuBLAS 12 only when it first multiplies matrices,
and torch may have brought another version. So a GPU is taken only after it has decoded a token.
"""

from pathlib import Path

import ctranslate2

from mtkit import host
from mtkit.cache import library_path
from mtkit.errors import JobError, UsageError
from mtkit.inference.options import RuntimeOptions

logger = host.get_logger(__name__)

_FASTEST_FIRST = {"cpu": ("int8", "float32"), "cuda": ("float16", "float32")}
_CUBLAS_REMEDY = "run `pip install nvidia-cublas-cu12` and add its lib folder to LD_LIBRARY_PATH"
_gpu_errors: dict[str, str | None] = {}  # by precision; the GPU is tried once in a process


def choose_device(options: RuntimeOptions, model: Path) -> tuple[str, str]:
    """The device and the precision that will be used."""
    if options.device != "cpu" and ctranslate2.get_cuda_device_count() > 0:
        first_try = options.precision not in _gpu_errors
        if first_try:
            _gpu_errors[options.precision] = _try_gpu(options.precision, model)
        error = _gpu_errors[options.precision]
        if error is None:
            return "cuda", _precision("cuda", options.precision)
        remedy = f"; to use it, {_CUBLAS_REMEDY}" if "cublas" in error.lower() else ""
        if options.device == "cuda":
            raise JobError(f"CTranslate2 cannot use the GPU ({error}){remedy}; --device cpu works without it")
        if first_try:
            logger.warning("decoding on the CPU, as CTranslate2 cannot use the GPU (%s)%s", error, remedy)
    elif options.device == "cuda":
        raise UsageError("--device cuda finds no GPU; use --device cpu")
    return "cpu", _precision("cpu", options.precision)


def _try_gpu(precision: str, model: Path) -> str | None:
    """The error that decoding one token gives, if any."""
    try:
        translator = ctranslate2.Translator(library_path(model), "cuda", compute_type=_precision("cuda", precision))
        translator.translate_batch([["<unk>"]], beam_size=1, max_decoding_length=1)
    except (RuntimeError, ValueError) as error:
        return str(error)
    return None


def _precision(device: str, asked: str) -> str:
    supported = ctranslate2.get_supported_compute_types(device)
    if asked == "auto":
        return next(precision for precision in _FASTEST_FIRST[device] if precision in supported)
    if asked not in supported:
        raise UsageError(f"this {device} device cannot compute in {asked}; use --precision float32")
    return asked
