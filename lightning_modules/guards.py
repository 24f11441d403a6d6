"""Watching the loss terms for those that are not finite, or train nothing."""

import torch
from torch import Tensor

from eigenlens.core.errors import Diverged, require
from eigenlens.core.progress import note


class TermGuard:
    """It keeps its record on the device, so that no step has to wait for it."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._non_finite: Tensor | None = None

    def watch(self, terms: dict[str, Tensor]) -> None:
        if list(terms) != self._names:
            self._names, self._non_finite = list(terms), None
            idle = [name for name, term in terms.items() if not term.requires_grad]
            require(len(idle) < len(terms), f"No loss term depends on a trained weight: {', '.join(idle)}.")
            for name in idle:
                note(f"The loss term `{name}` changes nothing, since it depends on no trained weight.")
        # One NaN spoils every term of later steps, so keep the first.
        bad, earlier = ~torch.stack([term.detach().isfinite() for term in terms.values()]), self._non_finite
        self._non_finite = bad if earlier is None else earlier.where(earlier.any(), bad)

    def require_finite(self, step: int) -> None:
        if self._non_finite is not None and self._non_finite.any():
            names = [name for name, bad in zip(self._names, self._non_finite, strict=True) if bad]
            raise Diverged(
                f"The loss term {', '.join(names)} became NaN or infinite by step {step}. "
                "No checkpoint was written since.\nLower the learning rate or that term's weight."
            )
