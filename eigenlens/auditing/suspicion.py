"""Rank training rows by how little each of their parts helps a trained model."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from eigenlens.core.errors import require
from eigenlens.core.progress import progress
from eigenlens.core.records import SIDES
from eigenlens.core.samples import Samples
from eigenlens.datamodules import RetrievalData
from eigenlens.datamodules.noise import Part, other_rows
from eigenlens.losses.reliability import z_score
from eigenlens.models import Retriever

DECOYS = 8


def suspect_rows(model: Retriever, data: RetrievalData) -> tuple[np.ndarray, np.ndarray]:
    """Each training row's suspicion, and the part that looks wrong."""
    # A part that all rows share cannot be wrong. Where only targets can, whole queries are compared.
    varied = {
        name: part
        for name, part in data.parts.items()
        if part.side == "query" and part.values(data.samples).any()
    }
    require(
        Part("query").values(data.samples).any(),
        "An audit compares rows with each other, so it needs at least two with different queries.",
    )
    for side in SIDES if data.cache else ():
        model.fill_cache(side, partial(data.samples.distinct, side))
    own, swapped = _scores(model, data.samples, varied or {"target": Part("query")}, data.batch_size)
    require(own.isfinite().all(), "The model's scores are not finite, so they say nothing about the data.")
    return judge(own, swapped)


def _scores(
    model: Retriever, samples: Samples, parts: Mapping[str, Part], size: int
) -> tuple[Tensor, dict[str, Tensor]]:
    """Each row's score, and its mean score when one part of its query comes from other rows."""
    rng, everything = np.random.default_rng(0), np.arange(len(samples))
    versions = [samples]
    for part in parts.values():
        values = part.values(samples)
        versions += [part.moved(samples, other_rows(values, everything, rng)) for _ in range(DECOYS)]
    scores = []
    with model.inferring():
        for start in progress(range(0, len(samples), size), "Auditing", unit="batches"):
            rows = [version[start : start + size] for version in versions]
            targets = model.embed("target", [row.target for row in rows[0]])
            queries = (model.embed("query", [row.query for row in some]) for some in rows)
            scores.append(torch.stack([model.own_scores(asked, targets) for asked in queries]).cpu())
    own, *swapped = torch.cat(scores, dim=1).split([1] + [DECOYS] * len(parts))
    return own[0], {name: decoys.mean(dim=0) for name, decoys in zip(parts, swapped, strict=True)}


def judge(own: Tensor, swapped: Mapping[str, Tensor]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's suspicion, and the part that looks wrong.

    A sound part helps: the row scores higher with it than with another row's. The suspicion is how many
    standard deviations the least helpful part lies below its mean. When no part helps half as much as
    it does in the better half of the rows, it is the target that looks wrong.
    """
    gains = torch.stack([own - scores for scores in swapped.values()]).double()
    suspicion = -torch.stack([z_score(gain) for gain in gains]).amin(dim=0)
    typical = gains[:, own >= own.median()].mean(dim=1, keepdim=True)
    relative = gains / typical.clamp(min=1e-9)
    fields = np.array(list(swapped), object)[relative.argmin(dim=0)]
    if len(swapped) > 1:
        fields[(relative < 0.5).all(dim=0).numpy()] = "target"
    return suspicion.numpy(), fields
