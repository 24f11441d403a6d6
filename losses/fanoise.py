"""FANoise: noise on the embeddings that follows the batch's own spectrum."""

from typing import Literal

import torch
from torch import Tensor

from eigenlens.core.errors import require
from eigenlens.core.hardware import precise
from eigenlens.losses.base import Perturbation
from eigenlens.losses.contrastive import InfoNCE

POWERS = {"uniform": 0.0, "sublinear": 0.5, "linear": 1.0}
Scaling = Literal["sublinear", "linear", "uniform", "isotropic"]


class SpectralNoise(Perturbation):
    """Noises the queries and the targets, each along its own singular directions. It goes with any loss.

    With X = U diag(s) Vᵀ (m × n) and w = sᵖ / mean(sᵖ), X̃ = X + (α/√n) G diag(w) Vᵀ.

    Args:
        alpha: α. A row's noise has a length of about α √(min(m, n) / n).
        scaling: ``uniform`` (p = 0), ``sublinear`` (½) or ``linear`` (1). ``isotropic`` is the baseline
            that ignores the spectrum: (α/√n) G in all n directions.
    """

    def __init__(self, alpha: float = 0.1, scaling: Scaling = "sublinear") -> None:
        super().__init__()
        require(alpha >= 0, f"alpha must be 0 or more, not {alpha}.")
        self.alpha, self.scaling = alpha, scaling

    def forward(self, vectors: Tensor) -> Tensor:
        if not (self.training and self.alpha):
            return vectors
        isotropic = self.scaling == "isotropic"
        noise = torch.randn_like(vectors) if isotropic else adaptive_noise(vectors, POWERS[self.scaling])
        return vectors + noise * (self.alpha / vectors.shape[1] ** 0.5)


class NoisyInfoNCE(InfoNCE):
    """The paper's objective under one name: InfoNCE that brings its own :class:`SpectralNoise`.

    Args:
        weight: The factor of this term in the total.
        symmetric: Average with the direction in which targets retrieve queries.
        alpha: The noise's α.
        scaling: The noise's scaling.
    """

    needs = SpectralNoise.needs

    def __init__(
        self, weight: float = 1.0, symmetric: bool = False, alpha: float = 0.1, scaling: Scaling = "sublinear"
    ) -> None:
        super().__init__(weight, symmetric)
        self.noise = SpectralNoise(alpha, scaling)


def direction_weights(singular: Tensor, power: float, size: int) -> Tensor:
    """w for the singular values of a matrix whose longer side is ``size``; 0 beyond its numerical rank."""
    counts = singular > singular.max() * size * torch.finfo(torch.float32).eps
    powers = singular.pow(power) * counts
    return powers * counts.sum() / powers.sum().clamp(min=1e-30)


@torch.no_grad()
def adaptive_noise(x: Tensor, power: float) -> Tensor:
    """A draw of G diag(w) Vᵀ for rows ``x``, from the smaller Gram matrix instead of the SVD.

    G is drawn in a fixed basis and turned into the eigenvectors', so their signs do not matter.
    """
    wide = len(x) <= x.shape[1]
    rows = x.float().nan_to_num(0, 0, 0)  # eigh raises on NaN, which is the loss's to report
    with torch.autocast(x.device.type, enabled=False):
        exact = precise(rows if wide else rows.T)
        values, vectors = torch.linalg.eigh(exact @ exact.T)
        singular = values.clamp(min=0).sqrt()
        weights = direction_weights(singular, power, max(x.shape))
        if wide:  # Vᵀ = diag(1/s) Uᵀ X
            weights = weights / singular.clamp(min=1e-30)
        shaping = ((vectors * weights) @ vectors.T).float().to(x.device)
        noise = torch.randn(len(x), len(values), device=x.device) @ shaping
        return (noise @ rows if wide else noise).to(x.dtype)
