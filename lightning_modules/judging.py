"""Giving the plugins each row's probability of being wrong."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from eigenlens.auditing import Verdicts
from eigenlens.core.samples import Samples
from eigenlens.datamodules.noise import Part
from eigenlens.models import Replicas, Retriever

WRONG = "probability_wrong"


class Judging:
    """Make it before training. Rows that are scored as they arrive need the backbone as it is then.

    Args:
        model: On its device.
        samples: The training set.
        parts: What can be wrong.
        cache: Keep the frozen features on disk.
        trial: Fit the judge on a few rows only.
    """

    def __init__(
        self, model: Retriever, samples: Samples, parts: Mapping[str, Part], cache: bool, trial: bool
    ) -> None:
        verdicts = Verdicts(Replicas(model, 1), samples, parts, cache and not trial, 256 if trial else None)
        self._verdicts: Verdicts | None = None
        if verdicts.is_complete:
            self._known = torch.from_numpy(verdicts.probabilities(np.arange(len(samples))))
            return
        self._verdicts = verdicts
        if any(weight.requires_grad for weight in model.backbone.parameters()):
            frozen = {id(weight): weight for weight in model.parameters() if not weight.requires_grad}
            verdicts.reader.models = Replicas(deepcopy(model, frozen).eval(), 1)

    def __call__(self, ids: Tensor) -> Tensor:
        if self._verdicts:
            return torch.from_numpy(self._verdicts.probabilities(ids.cpu().numpy())).to(ids.device)
        self._known = self._known.to(ids.device)
        return self._known[ids]
