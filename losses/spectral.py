"""Effective rank, and what each pair contributes to it, from one eigendecomposition."""

from functools import cached_property

import torch
from torch import Tensor

from eigenlens.core.hardware import precise

_FLOOR = 1e-30


class Spectrum:
    """The eigenvalues of P = z zᵀ, decomposed once in float64 whatever the input's precision.

    What is float64 is on the CPU if the input's device has no such type.

    Args:
        z: (N, D) rows. For the per-pair quantities N = 2B, and pair i is rows i and B + i.
    """

    def __init__(self, z: Tensor) -> None:
        self._z = z
        # eigh raises on NaN. The NaN still reaches the loss through `effective_rank`.
        rows = precise(z.detach()).nan_to_num(0, 0, 0)
        self._scale = rows.square().sum(dim=1).mean().sqrt().clamp(min=_FLOOR)
        self._rows = rows / self._scale
        self._wide = len(z) <= z.shape[1]
        gram = self._rows @ self._rows.T if self._wide else self._rows.T @ self._rows
        values, self._vectors = torch.linalg.eigh(gram)
        self.values: Tensor = values.clamp(min=0)
        """Ascending, for z scaled to unit mean square row norm."""

    def effective_rank(self) -> Tensor:
        """exp of the entropy of the eigenvalues. Gradients flow through the eigenvalues only."""
        dtype = torch.promote_types(self._z.dtype, torch.float32)
        z, vectors = self._z.to(self.values.device).to(dtype) / self._scale, self._vectors.to(dtype)
        with torch.autocast(z.device.type, enabled=False):
            # λ = |zᵀu|² at a fixed eigenvector u has the gradient of λ, even where eigenvalues repeat.
            rayleigh = ((z.T if self._wide else z) @ vectors).square().sum(dim=0)
        values = (self.values + (rayleigh - rayleigh.detach())).clamp(min=_FLOOR)
        shares = values / values.sum()
        return (-(shares * shares.log()).sum()).exp().to(dtype).to(self._z.device)

    def leave_one_out(self) -> Tensor:
        """δ (B,): the effective rank of P, less that of P without pair i."""
        if len(self._rows) == 2:
            return self.values.new_zeros(1)
        own, shared = self._integrals
        total, entropy_sum = self.values.sum(), torch.xlogy(self.values, self.values).sum()

        def rank(trace: Tensor, x_log_x: Tensor) -> Tensor:
            trace = trace.clamp(min=_FLOOR)
            return trace * (-x_log_x / trace).exp()

        return rank(total, entropy_sum) - rank(total - self._norms, entropy_sum - own - shared)

    def interaction(self) -> Tensor:
        """ι (B,), at most 0: the part of pair i's contribution that its two rows share."""
        return self._integrals[1]

    @cached_property
    def _norms(self) -> Tensor:
        return self._rows.square().sum(dim=1).view(2, -1).sum(dim=0)

    @cached_property
    def _integrals(self) -> tuple[Tensor, Tensor]:
        """How far deleting each pair lowers tr(P ln P), in two parts. docs/rankvr.md derives it."""
        y = self._vectors * self.values.sqrt() if self._wide else self._rows @ self._vectors
        query, target = y.chunk(2)
        t = torch.arange(-20, 25, dtype=y.dtype, device=y.device).exp()  # trapezoid rule in ln t
        resolvent = 1 / (self.values[:, None] + t)
        below_one = 1 - 1e-15
        a = (query.square() @ resolvent).clamp(max=below_one)
        b = (target.square() @ resolvent).clamp(max=below_one)
        c = (query * target) @ resolvent
        own = self._norms[:, None] * torch.log1p(1 / t) + torch.log1p(-a) + torch.log1p(-b)
        shared = torch.log1p(-(c.square() / ((1 - a) * (1 - b))).clamp(max=below_one))
        return own @ t, shared @ t


def effective_rank(z: Tensor) -> Tensor:
    """The effective rank of z zᵀ for rows ``z`` (N, D). Differentiable."""
    return Spectrum(z).effective_rank()


def leave_one_out_erank(q: Tensor, k: Tensor) -> Tensor:
    """How much each pair of ``q`` and ``k`` (B, D) adds to the effective rank of [q; k]: δ (B,), float64."""
    if q.ndim != 2 or q.shape != k.shape:
        raise ValueError(f"q and k must both be (B, D), but are {tuple(q.shape)} and {tuple(k.shape)}.")
    z = torch.cat([q, k])
    found = Spectrum(z).leave_one_out()
    return found.where(z.isfinite().all().to(found.device), torch.nan)
