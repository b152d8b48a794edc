"""What this machine can train on."""

from dataclasses import dataclass
from importlib.util import find_spec

from mtkit.streams.parallel import cores


@dataclass(frozen=True)
class Hardware:
    gpu: bool
    bf16: bool
    threads: int

    @classmethod
    def detect(cls, device: str = "auto", precision: str = "auto", threads: int = 0) -> "Hardware":
        """What these settings come to here. Without torch, only what they state is known."""
        gpu, bf16 = device == "cuda", False
        if find_spec("torch"):
            import torch

            cuda = device != "cpu" and torch.cuda.is_available()
            gpu = gpu or cuda
            # Without instructions of its own, bf16 is emulated, and far slower than fp32.
            flags = torch.cpu.get_capabilities()
            on_cpu = bool(flags.get("avx512_bf16") or flags.get("amx_bf16"))
            bf16 = torch.cuda.is_bf16_supported(including_emulation=False) if cuda else on_cpu
        return cls(gpu, bf16 if precision == "auto" else precision == "bf16", threads or cores())

    @property
    def flops(self) -> float:
        """A rough rate of useful work in training, good enough to choose a model's size by."""
        return 2e13 if self.gpu else (1.6e11 if self.bf16 else 6e10) * self.threads**0.8
