"""SA-GAT (Xie et al., Neurocomputing): image-text retrieval with a sparse graph for each pair."""

import torch
from torch import Tensor, nn

from eigenlens.core.batches import Side
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import require
from eigenlens.lightning_modules.base import RetrievalModule
from eigenlens.lightning_modules.recipe import Recipe
from eigenlens.losses import Loss, Weigher
from eigenlens.networks import OpenClip, PairGraph
from eigenlens.networks.graph import REGIONS, WORDS, Nodes
from eigenlens.networks.heads import ResidualHead
from eigenlens.networks.tower import Tokens, Tower


class SAGAT(RetrievalModule):
    """Scores a text and an image by their global cosine plus the term of their own graph.

    Texts are the queries and images the targets. Without a graph this is plain CLIP fine-tuning.

    Args:
        backbone: ``OpenClip``, with ``tokens`` if there is a graph, or ``RegionFeatures``.
        graph: The graph network, or null for global vectors alone.
        losses: The terms of the objective, by name.
        weighers: The judges of each row's reliability, by name.
        temperature: τ, by which scores are divided in the losses.
        recipe: The optimisation settings.
        hidden: The width of the residual heads on the global vectors; 0 leaves them out.
        dropout: Their dropout.
        negatives: Training builds graphs for this many of each anchor's hardest negatives; null for all.
        shortlist: Evaluation builds graphs for this many of the globally best candidates; null for all.
    """

    def __init__(
        self,
        backbone: OpenClip,
        graph: PairGraph | None = None,
        losses: dict[str, Loss] | None = None,
        weighers: dict[str, Weigher] | None = None,
        temperature: float = 0.02,
        recipe: Recipe | None = None,
        hidden: int = 1024,
        dropout: float = 0.3,
        negatives: int | None = 3,
        shortlist: int | None = 32,
    ) -> None:
        super().__init__(backbone, losses, weighers, temperature, recipe)
        for name, count in (("negatives", negatives), ("shortlist", shortlist)):
            require(count is None or count >= 1, f"{name} must be 1 or more, or null, not {count}.")
        self.graph, self.negatives, self.shortlist = graph, negatives, shortlist
        aligned = backbone.image_width == backbone.width
        self.align = nn.Identity() if aligned else nn.Linear(backbone.image_width, backbone.width)
        self.text_head, self.image_head = (ResidualHead(backbone.width, hidden, dropout) for _ in range(2))
        if graph:
            require(
                backbone.has_tokens, "The graph needs patches and words. Set the backbone's tokens to true."
            )
            graph.build(backbone.width, backbone.image_width)

    def protocol(self) -> dict[str, object]:
        return {"shortlist": self.shortlist or "all pairs"} if self.graph else {}

    def towers(self, side: Side) -> dict[str, Tower]:
        return {"text": self.backbone.text} if side == "query" else {"image": self.backbone.image}

    def embed_queries(self, text: Tokens) -> Embeddings:
        return Embeddings(self.text_head(text.pooled), self._nodes(WORDS, text))

    def embed_targets(self, image: Tokens) -> Embeddings:
        return Embeddings(self.image_head(self.align(image.pooled)), self._nodes(REGIONS, image))

    def _nodes(self, modality: int, tokens: Tokens) -> dict[str, Tensor]:
        return (
            self.graph.nodes(modality, tokens.values[:, 1:], tokens.mask[:, 1:])._asdict()
            if self.graph
            else {}
        )

    def graph_terms(self, texts: Embeddings, images: Embeddings, chosen: Tensor) -> Tensor:
        """(texts, images): the graph's term for each chosen pair, and 0 elsewhere."""
        terms = torch.zeros_like(chosen, dtype=torch.float32)
        if self.graph is None:
            return terms
        pairs = chosen.nonzero(as_tuple=True)
        with self.mixed_precision():
            scored = self.graph.score_pairs(Nodes(**texts.extras), Nodes(**images.extras), *pairs)
        return terms.index_put(pairs, scored)

    def score(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        cosines = super().score(queries, targets)
        return cosines + self.graph_terms(queries, targets, torch.ones_like(cosines, dtype=torch.bool))

    def own_scores(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        cosines = super().score(queries, targets)
        own = torch.eye(*cosines.shape, dtype=torch.bool, device=cosines.device)
        return (cosines + self.graph_terms(queries, targets, own)).diagonal()

    def train_scores(self, queries: Embeddings, targets: Embeddings, positive: Tensor) -> Tensor:
        """Negatives without a graph get the mean term of those with one.

        Leaving them at 0 would reward the graph for merely being built, which gives the answer away.
        """
        if self.graph is None or self.negatives is None:
            return self.score(queries, targets)
        cosines = super().score(queries, targets)
        wrong = cosines.detach().masked_fill(positive, -torch.inf)
        hard = (_best(wrong, self.negatives) | _best(wrong.T, self.negatives).T) & ~positive
        terms = self.graph_terms(queries, targets, hard | positive)
        typical = (terms * hard).sum() / hard.sum().clamp(min=1)
        return cosines + terms.where(hard | positive, typical)

    def rank_scores(self, asked: Embeddings, gallery: Embeddings, reverse: bool = False) -> Tensor:
        """The shortlist in the graph's order, then the rest in the global order."""
        if self.graph is None or self.shortlist is None:
            return super().rank_scores(asked, gallery, reverse)
        cosines = super().score(asked, gallery)
        listed = _best(cosines, self.shortlist)
        terms = (
            self.graph_terms(gallery, asked, listed.T).T
            if reverse
            else self.graph_terms(asked, gallery, listed)
        )
        below = terms.masked_fill(~listed, torch.inf).amin(dim=1, keepdim=True)
        return cosines + terms.where(listed, below)


def _best(scores: Tensor, count: int) -> Tensor:
    """True at each row's ``count`` highest scores."""
    columns = scores.topk(min(count, scores.shape[1]), sorted=False).indices
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(1, columns, True)
