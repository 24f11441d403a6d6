"""Linear layers in 8-bit integers, for inference on a CPU: one scale for each token and for each output."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from eigenlens.core.errors import require
from eigenlens.core.hardware import in_cpu_bf16

_LEAST_ROWS = 256
"""Fewer are a head's, or the pooled token's in the last block, where rounding costs most and saves least."""


def require_int8(device: torch.device) -> None:
    require(device.type == "cpu", "int8 is for CPUs. A GPU is faster without it.")
    require(
        torch.cpu._is_vnni_supported(),
        "This CPU has no AVX-512 VNNI instructions, so int8 would be slower. Leave it out.",
    )


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The integers, and each row's scale. It overwrites ``rows``."""
    most = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))
    scales = most.clamp_min(1e-12) / 126.5  # bf16 may round a quotient up by a half
    return rows.div_(scales).round_().to(torch.int8), scales


class _Layer:
    """A few of a transformer's channels are far larger than the rest, and would leave those no digits.

    So half of each channel's size, as the first inputs show it, is moved into the weights (SmoothQuant).
    """

    def __init__(self, weight: Tensor, x: Tensor) -> None:
        inputs, weights = (rows.abs().amax(dim=0).float().clamp_min(1e-3) for rows in (x, weight))
        self.smoothing = (weights / inputs).sqrt().to(x.dtype)
        self.weight, scales = _rounded(weight / self.smoothing.float())
        self.scales = scales.T.to(x.dtype)

    def __call__(self, x: Tensor, bias: Tensor | None) -> Tensor:
        rows, scales = _rounded(x * self.smoothing)
        product = torch._int_mm(rows, self.weight.T).to(x.dtype).mul_(scales).mul_(self.scales)
        return product if bias is None else product.add_(bias.to(x.dtype))


class Int8(TorchFunctionMode):
    """While it is entered, this thread's large ``linear`` calls multiply in int8. No weight is changed."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: dict[Tensor, _Layer] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and not kwargs and args[0].shape[:-1].numel() >= _LEAST_ROWS:
            return self._linear(*args)
        return func(*args, **kwargs or {})

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        rows = x.flatten(0, -2).to(torch.bfloat16 if in_cpu_bf16(x) else torch.float32)
        if weight not in self.layers:
            self.layers[weight] = _Layer(weight, rows)
        return self.layers[weight](rows, bias).unflatten(0, x.shape[:-1])
