"""LoRA (low-rank adaptation): train W + (ALPHA / rank) * up @ down, with W and all else frozen."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

ALPHA = 16
_INNER = ".parametrizations.weight."  # where torch moves a weight and its parametrizations


class _LowRank(nn.Module):
    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        self.down = nn.Parameter(torch.randn(rank, inputs) * inputs**-0.5)
        self.up = nn.Parameter(torch.zeros(outputs, rank))  # so that nothing changes at first

    def forward(self, weight: Tensor) -> Tensor:
        return _sum(weight, self.up, self.down)


def add(model: nn.Module, chosen: Callable[[str], bool], rank: int) -> None:
    """Freeze the model, and add LoRA factors to each linear layer whose name `chosen` accepts."""
    model.requires_grad_(False)
    for name, module in list(model.named_modules()):
        if chosen(name) and type(module).__name__ == "Linear":
            parametrize.register_parametrization(module, "weight", _LowRank(module.get_parameter("weight"), rank))


def merged(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights of the equivalent model without LoRA."""
    plain = {name: weight for name, weight in weights.items() if _INNER not in name}
    for stem in dict.fromkeys(name.partition(_INNER)[0] for name in weights if _INNER in name):
        plain[f"{stem}.weight"] = _sum(*(weights[stem + _INNER + part] for part in ("original", "0.up", "0.down")))
    return plain


def _sum(weight: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return torch.addmm(weight, up, down, alpha=ALPHA / len(down))
