"""A look at SA-GAT's graphs."""

from typing import Any

import torch
from lightning import Callback

from eigenlens.callbacks.publishing import publish
from eigenlens.core.images import open_image
from eigenlens.networks.graph import Nodes
from eigenlens.reports import figures


class GraphEdges(Callback):
    """Draws ``figures/edges.png`` after testing: which patches each word of a few true pairs listens to.

    It does nothing for a model without a graph, or for precomputed regions, which have no picture.
    """

    def on_test_end(self, trainer: Any, module: Any) -> None:
        questions = trainer.datamodule.current_split.tasks[0].questions
        shown = questions[:: max(1, len(questions) // 3)][:3]
        if not (trainer.is_global_zero and getattr(module, "graph", None) and shown[0].answers[0].image):
            return
        pairs = []
        for text, (image, *_), *_ in shown:
            if image.image in trainer.datamodule.skipped_images:
                continue
            words = Nodes(**module.embed_items("query", [text]).extras)
            regions = Nodes(**module.embed_items("target", [image]).extras)
            senders, kept = module.graph.cross_edges(words, regions)[0]
            if senders is not None:
                kept = torch.zeros(*kept.shape[:2], regions.mask.shape[1]).to(kept).scatter(2, senders, kept)
            ids = module.backbone.text.reader.preprocess([text.text]).values[0, 1:-1]
            names = [module.backbone.tokenizer.decode([token]).strip() for token in ids.tolist()]
            picture = module.backbone.pixels.square(open_image(image.image))
            pairs.append((picture, names, kept[0, :-1].cpu().numpy()))  # the last node is the end token
        if pairs:
            publish(trainer, "edges", figures.edges(pairs))
