"""Trained layers that bring in a backbone's taps. Each starts by changing nothing."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize, pad

from eigenlens.core.embeddings import Tokens
from eigenlens.models.heads import zero_linear

_GATE = 20.0  # this lets a single number cross its range within a few dozen steps


class Adapter(nn.Module):
    """Adds a linear map of the standardised features to the pooled vector, and learns how far to centre that.

    One shop's products fill a narrow cone of the backbone's space, and its taps a narrower one, so what
    tells them apart is learned much faster once their mean is gone.

    Args:
        width: The length of the pooled vector.
        taps: How many numbers the taps have.
        dropout: Of the pooled vector. The linear map has far more inputs, and drops five times as many.
    """

    mean: Tensor
    spread: Tensor
    is_calibrated: Tensor

    def __init__(self, width: int, taps: int, dropout: float) -> None:
        super().__init__()
        self.width, self.linear = width, zero_linear(width + taps, width)
        self.drop_pooled, self.drop_inputs = nn.Dropout(dropout), nn.Dropout(min(5 * dropout, 0.5))
        self.centring = nn.Parameter(torch.zeros(()))
        self.register_buffer("mean", torch.zeros(width + taps))
        self.register_buffer("spread", torch.ones(width + taps))
        self.register_buffer("is_calibrated", torch.tensor(False))

    @staticmethod
    def features(part: Tokens) -> Tensor:
        return part.pooled if part.taps is None else torch.cat([part.pooled, part.taps.flatten(1).float()], 1)

    def calibrate(self, features: Tensor) -> None:
        """Take the mean and the spread of some training inputs' :meth:`features`."""
        variance = features.var(dim=0, correction=0)
        variance[: self.width] = variance[: self.width].mean()  # so the pooled vectors keep their angles
        least = (0.03 * features.mean(dim=0)).square() + 1e-6  # a few rows may agree by chance
        least[: self.width] = least[: self.width].mean()
        self.mean.copy_(features.mean(dim=0))
        self.spread.copy_((variance + least).sqrt())
        self.is_calibrated.fill_(True)

    def forward(self, part: Tokens) -> Tensor:
        standard, scale = (self.features(part) - self.mean) / self.spread, self.width**0.5
        kept = (part.pooled * scale).lerp(standard[:, : self.width], _GATE * self.centring)
        return (self.drop_pooled(kept) + self.linear(self.drop_inputs(standard))) / scale


class Layout(nn.Module):
    """A short code for each cell of a picture. Two layouts agree where the same shapes are in the same cells.

    Args:
        taps: Their shape: blocks, cells and width.
        code: The length of a cell's code.
    """

    START = 0.02

    def __init__(self, taps: tuple[int, int, int], code: int) -> None:
        super().__init__()
        blocks, cells, width = taps
        self.width = cells * code
        self.linear = nn.Linear(blocks * width, code, bias=False)
        self.usual = nn.Parameter(torch.zeros(self.width))
        self.log_length = nn.Parameter(torch.zeros(()))

    def forward(self, part: Tokens) -> Tensor:
        """(N, width). Its length is learned, from almost nothing."""
        assert part.taps is not None
        cells = layer_norm(part.taps, part.taps.shape[3:]).transpose(1, 2).flatten(2)
        codes = self.linear(cells).flatten(1).float() - self.usual
        return normalize(codes, dim=1) * self.START * (5 * _GATE * self.log_length).exp()

    def blank(self, vectors: Tensor) -> Tensor:
        """Vectors that have no layout, at the length of those with one."""
        return pad(vectors, (0, self.width))
