"""What this machine can train on."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mtkit.inference.runtimes import cuda
from mtkit.streams.parallel import cores


class StepTime(NamedTuple):
    """The seconds of a training step."""

    fixed: float
    per_token: float

    def seconds(self, tokens: int) -> float:
        return self.fixed + tokens * self.per_token


@dataclass(frozen=True)
class Hardware:
    gpu: bool
    bf16: bool
    threads: int

    @classmethod
    def detect(cls, device: str = "auto", precision: str = "auto", threads: int = 0) -> "Hardware":
        """Resolve the "auto" settings for this machine. Without torch, only explicit values are known."""
        gpu, bf16 = device == "cuda", False
        if (device == "auto" or precision == "auto") and find_spec("torch"):
            import torch

            # Without hardware support, bf16 is emulated, and far slower than fp32.
            if device != "cpu" and torch.cuda.is_available() and (device == "cuda" or cuda.works_in_torch("cuda")):
                gpu, bf16 = True, torch.cuda.is_bf16_supported(including_emulation=False)
            else:
                # ATEN_CPU_CAPABILITY, or an old build, can keep torch from using what the processor has.
                bf16 = torch.backends.cpu.get_cpu_capability() == "AVX512" and _cpu_has_bf16()
        if precision != "auto":
            bf16 = precision == "bf16"
        return cls(gpu, bf16, threads or cores())

    @property
    def flops(self) -> float:
        """A rough estimate of the training FLOPS, for where the speed cannot be measured."""
        if self.gpu:
            return 5e13
        return (1.6e11 if self.bf16 else 6e10) * self.threads**0.8


def _cpu_has_bf16() -> bool:
    """Read from /proc, because only recent versions of torch report it."""
    try:
        flags = Path("/proc/cpuinfo").read_bytes().split()
    except OSError:
        return False
    return b"avx512_bf16" in flags or b"amx_bf16" in flags
