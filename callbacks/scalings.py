"""What FANoise's scalings would do to a batch."""

from typing import Any

import numpy as np
import torch
from lightning import Callback

from eigenlens.callbacks.publishing import publish
from eigenlens.losses import NoisyInfoNCE
from eigenlens.losses.fanoise import POWERS, direction_weights
from eigenlens.reports import figures


class NoiseScalings(Callback):
    """Draws ``figures/scalings.png``: a batch's spectrum, and each direction's signal-to-noise ratio."""

    def on_train_end(self, trainer: Any, module: Any) -> None:
        alpha = next((loss.alpha for loss in module.losses.values() if isinstance(loss, NoisyInfoNCE)), 0)
        if not (trainer.is_global_zero and alpha):
            return
        data = trainer.datamodule
        chosen = np.random.default_rng(0).permutation(len(data.samples))[: data.batch_size]
        queries = module.embed_items("query", [data.samples[at].query for at in chosen]).vectors
        singular = torch.linalg.svdvals(queries.double().cpu())
        weights = {name: direction_weights(singular, p, max(queries.shape)) for name, p in POWERS.items()}
        counts = weights["uniform"] > 0
        scale = alpha * (len(queries) / queries.shape[1]) ** 0.5  # of the noise along one direction
        noise = {name: scale * weight[counts].numpy() for name, weight in weights.items()}
        publish(trainer, "scalings", figures.scalings(singular[counts].numpy(), noise, alpha))
