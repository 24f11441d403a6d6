"""SA-GAT (Xie et al., Neurocomputing): image-text retrieval with a sparse graph for each pair."""

from typing import Any

from eigenlens.backbones import Backbone, OpenClip
from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.losses import SSC, Judge, Loss, Weigher
from eigenlens.models import DualEncoder, GraphReranker, PairGraph


class SAGAT(RetrievalModule):
    """Scores a text and an image by their global cosine plus the term of their own graph, under the SSC loss.

    The judge weighs the rows, since wrong pairs would teach the graph to undo the cosine.

    Args:
        backbone: A dual encoder with ``tokens``, or ``RegionFeatures``. By default CLIP ViT-B/32, which then
            also gets the default graph.
        graph: The graph network. Null is the ablation with global vectors alone.
        losses: Other terms than the paper's, by name.
        hidden: The width of the residual heads on the global vectors; 0 leaves them out.
        dropout: Their dropout.
        negatives: Training builds graphs for this many of each anchor's hardest negatives; null for all.
        shortlist: Evaluation builds graphs for this many of the globally best candidates; null for all.
        temperature: τ, by which the losses divide the scores. Null is the backbone's own.

    Example:
        >>> Trainer(max_epochs=4).fit(SAGAT(), Flickr8k("data/flickr8k"))
    """

    def __init__(
        self,
        backbone: Backbone | None = None,
        graph: PairGraph | None = None,
        losses: dict[str, Loss] | None = None,
        hidden: int = 1024,
        dropout: float = 0.3,
        negatives: int | None = 3,
        shortlist: int | None = 32,
        temperature: float | None = 0.02,
        **training: Any,
    ) -> None:
        if backbone is None:
            backbone, graph = OpenClip(tokens=True), graph or PairGraph()
        if graph is None:
            retriever = DualEncoder(backbone, hidden, dropout)
        else:
            retriever = GraphReranker(backbone, graph, hidden, dropout, negatives, shortlist)
        super().__init__(retriever, losses, temperature=temperature, **training)

    def default_losses(self) -> dict[str, Loss]:
        return {"ssc": SSC()}

    def default_weighers(self) -> dict[str, Weigher]:
        return {"judge": Judge()}
