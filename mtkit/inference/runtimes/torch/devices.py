"""All that the torch runtime does differently on a GPU: which ones it takes, their precision and their memory."""

import torch

from mtkit.errors import UsageError
from mtkit.inference.options import RuntimeOptions

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
MEMORY_SHARE = 0.5  # of a GPU's free memory, for one batch


def choose_devices(options: RuntimeOptions) -> list[torch.device]:
    if options.device == "cpu" or (options.device == "auto" and not torch.cuda.is_available()):
        return [torch.device("cpu")]
    return [torch.device("cuda", index) for index in options.gpus(torch.cuda.device_count())]


def choose_precision(options: RuntimeOptions, device: torch.device) -> str:
    if options.precision == "auto":
        return "float16" if device.type == "cuda" else "float32"
    if options.precision not in DTYPES:
        raise UsageError(f"the torch runtime computes only in {', '.join(DTYPES)}; drop --precision")
    return options.precision


def memory_for_a_batch(device: torch.device) -> int:
    """In bytes. It includes what torch holds for reuse, as it does after a training step."""
    free, _ = torch.cuda.mem_get_info(device)
    return int(MEMORY_SHARE * (free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)))
