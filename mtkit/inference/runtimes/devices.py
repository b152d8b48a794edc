"""Choose the device and the precision for CTranslate2.

A GPU that the driver shows may still not work: CTranslate2 loads cuBLAS 12 only when it first multiplies matrices,
and torch may have brought another version. So a GPU is taken only after it has decoded a token.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ctranslate2

from mtkit import host
from mtkit.cache import library_path
from mtkit.errors import JobError, UsageError
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.runtimes.cuda import load_cublas

logger = host.get_logger(__name__)

_FASTEST_FIRST = {"cpu": ("int8", "float32"), "cuda": ("float16", "float32")}
_CUBLAS_REMEDY = "run `pip install '.[cuda]'` in mtkit's source folder"
_gpu_errors: dict[tuple[int, str], str | None] = {}  # by GPU and precision; each is tried once in a process


def choose_device(options: RuntimeOptions, model: Path) -> tuple[list[int], str]:
    """The numbers of the GPUs that will be used, which are none for the CPU, and the precision."""
    count = 0 if options.device == "cpu" else ctranslate2.get_cuda_device_count()
    if count or options.device_type == "cuda":
        gpus = options.gpus(count)
        attempt = gpus[0], options.precision
        first_try = attempt not in _gpu_errors
        if first_try:
            _gpu_errors[attempt] = _try_gpu(*attempt, model)
        error = _gpu_errors[attempt]
        if error is None:
            return gpus, _precision(options.precision, "cuda", gpus[0])
        remedy = f"; to use it, {_CUBLAS_REMEDY}" if "cublas" in error.lower() else ""
        if options.device_type == "cuda":
            raise JobError(f"CTranslate2 cannot use the GPU ({error}){remedy}; --device cpu works without it")
        if first_try:
            logger.warning("decoding on the CPU, as CTranslate2 cannot use the GPU (%s)%s", error, remedy)
    return [], _precision(options.precision, "cpu", 0)


def open_translator(model: Path, device: str, **options: Any) -> Any:
    """A `ctranslate2.Translator`. It changes the OpenMP thread count of the thread that loads it, which torch reads."""
    with ThreadPoolExecutor(1) as loader:
        return loader.submit(ctranslate2.Translator, library_path(model), device, **options).result()


def _try_gpu(gpu: int, precision: str, model: Path) -> str | None:
    """The error that decoding one token gives, if any."""
    try:
        load_cublas()
        compute_type = _precision(precision, "cuda", gpu)
        translator = open_translator(model, "cuda", device_index=gpu, compute_type=compute_type)
        translator.translate_batch([["<unk>"]], beam_size=1, max_decoding_length=1)
    except (OSError, RuntimeError, ValueError) as error:
        return str(error)
    return None


def _precision(asked: str, device: str, index: int) -> str:
    supported = ctranslate2.get_supported_compute_types(device, index)
    if asked == "auto":
        return next(precision for precision in _FASTEST_FIRST[device] if precision in supported)
    if asked not in supported:
        raise UsageError(f"this {device} device cannot compute in {asked}; use --precision float32")
    return asked
