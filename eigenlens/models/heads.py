"""Small trained networks on top of pooled features."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class ResidualHead(nn.Module):
    """The unit-length sum of its inputs and of a two-layer correction that starts at zero.

    An untrained head therefore keeps the backbone's quality.

    Args:
        width: The length of each input and of the output.
        hidden: The width of the correction; 0 leaves it out.
        dropout: Applied inside the correction.
        inputs: How many vectors it combines.
    """

    def __init__(self, width: int, hidden: int, dropout: float = 0.0, inputs: int = 1) -> None:
        super().__init__()
        self.correction = None
        if hidden:
            last = zero_linear(hidden, width)
            first = nn.Linear(inputs * width, hidden)
            self.correction = nn.Sequential(first, nn.GELU(), nn.Dropout(dropout), last)

    def forward(self, first: Tensor, *others: Tensor) -> Tensor:
        total = sum(others, first)
        if self.correction is not None:
            scale = first.shape[-1] ** 0.5  # the layers expect entries of size 1, not a length of 1
            total = total + self.correction(torch.cat([first, *others], dim=-1) * scale) / scale
        return normalize(total.float(), dim=-1)
