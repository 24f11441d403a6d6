"""A look at SA-GAT's graphs."""

from math import isqrt
from typing import Any

import torch
from lightning import LightningModule, Trainer

from eigenlens.callbacks.base import RunCallback
from eigenlens.models import GraphReranker
from eigenlens.models.pair_graph import Nodes
from eigenlens.reports import figures


class GraphEdges(RunCallback):
    """Draws ``figures/edges.png`` after testing: which patches each word of a few true pairs listens to.

    It does nothing for a model without a graph, or for regions that are not a square grid of patches.
    """

    def on_test_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        model, task = self.retriever, outputs["ranking"].split.tasks[0]
        if not (
            trainer.is_global_zero and isinstance(model, GraphReranker) and (pixels := model.backbone.pixels)
        ):
            return
        pairs = []
        for text, (image, *_), *_ in task.questions[:: max(1, len(task.questions) // 3)][:3]:
            if image not in task.gallery:  # it is unreadable
                continue
            words = Nodes(**model.embed("query", [text]).extras)
            regions = Nodes(**model.embed("target", [image]).extras)
            senders, kept = model.graph.cross_edges(words, regions)[0]
            patches, names = regions.mask.shape[1], model.backbone.words(text.text)[:-1]  # less the end token
            if senders is not None:
                kept = torch.zeros(*kept.shape[:2], patches).to(kept).scatter(2, senders, kept)
            if isqrt(patches) ** 2 == patches and regions.mask.all():
                pairs.append(
                    (pixels.shaped(pixels.open(image.image)), names, kept[0, : len(names)].cpu().numpy())
                )
        if pairs:
            self.publish(trainer, "edges", figures.edges(pairs))
