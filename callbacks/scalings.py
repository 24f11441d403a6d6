"""What FANoise's scalings would do to a batch."""

import numpy as np
import torch
from lightning import LightningModule, Trainer

from eigenlens.callbacks.base import RunCallback
from eigenlens.losses import SpectralNoise
from eigenlens.losses.fanoise import POWERS, direction_weights
from eigenlens.reports import figures


class NoiseScalings(RunCallback):
    """Draws ``figures/scalings.png``: a batch's spectrum, and each direction's signal-to-noise ratio."""

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        alpha = next((part.alpha for part in module.modules() if isinstance(part, SpectralNoise)), 0)
        if not (trainer.is_global_zero and alpha):
            return
        rng = np.random.default_rng([0, 2])  # apart from any seed of the noise, whose rows it would pick
        chosen = rng.permutation(len(self.data.samples))[: self.data.batch_size]
        queries = self.retriever.embed(
            "query", [sample.query for sample in self.data.samples.take(chosen)]
        ).vectors
        singular = torch.linalg.svdvals(queries.cpu().double())
        weights = {name: direction_weights(singular, p, max(queries.shape)) for name, p in POWERS.items()}
        counts = weights["uniform"] > 0
        scale = alpha * (len(queries) / queries.shape[1]) ** 0.5  # of the noise along one direction
        noise = {name: scale * weight[counts].numpy() for name, weight in weights.items()}
        self.publish(trainer, "scalings", figures.scalings(singular[counts].numpy(), noise, alpha))
