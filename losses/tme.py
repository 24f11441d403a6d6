"""TME's sample selection (CVPR 2025), without its two auxiliary queries."""

import warnings

import torch
from torch import Tensor

from eigenlens.losses.base import Context, Weigher
from eigenlens.losses.step import Step


class LossMixture(Weigher):
    """Before each epoch, fits two Gaussians to the samples' −ln p_ii and keeps the low component.

    The losses are those of each sample's latest visit. Rejected rows still serve as negatives.

    Args:
        warmup_epochs: Epochs on all samples before the first selection; at least 1.
    """

    losses: Tensor
    clean: Tensor

    def __init__(self, warmup_epochs: int = 3) -> None:
        super().__init__()
        self.warmup_epochs = warmup_epochs

    def build(self, context: Context) -> None:
        self.register_buffer("losses", torch.full((len(context.samples),), torch.nan))
        self.register_buffer("clean", torch.ones(len(context.samples)))

    def start_epoch(self, epoch: int) -> None:
        seen = self.losses.isfinite()
        if epoch >= self.warmup_epochs and len(self.losses[seen].unique()) > 1:
            self.clean[seen] = _low_component(self.losses[seen]).float().to(self.clean.device)

    def forward(self, step: Step) -> Tensor:
        self.losses[step.ids] = -step.log_probs.diagonal().to(self.losses.dtype)
        return self.clean[step.ids] > 0.5


def _low_component(losses: Tensor) -> Tensor:
    """Each loss's posterior probability of the Gaussian with the lower mean."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.mixture import GaussianMixture

    scaled = ((losses - losses.min()) / (losses.max() - losses.min())).cpu().double().numpy()[:, None]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture = GaussianMixture(2, reg_covar=5e-4, random_state=0).fit(scaled)
    return torch.from_numpy(mixture.predict_proba(scaled)[:, mixture.means_.argmin()])
