"""A dual encoder whose best candidates are scored again by a graph for each pair."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from eigenlens.backbones import Backbone
from eigenlens.core.embeddings import Embeddings, Tokens
from eigenlens.core.errors import require
from eigenlens.core.processes import ALONE, Process
from eigenlens.models.base import Parts
from eigenlens.models.dual import DualEncoder
from eigenlens.models.pair_graph import REGIONS, WORDS, Nodes, PairGraph


class GraphReranker(DualEncoder):
    """Scores a text and an image by their global cosine plus the term of their own graph.

    Args:
        backbone: A dual encoder with ``tokens``, or ``RegionFeatures``.
        graph: The graph network.
        hidden: The width of the residual heads on the global vectors; 0 leaves them out.
        dropout: Their dropout.
        negatives: Training builds graphs for this many of each anchor's hardest negatives; null for all.
        shortlist: Ranking builds graphs for this many of the globally best candidates; null for all.
    """

    def __init__(
        self,
        backbone: Backbone,
        graph: PairGraph,
        hidden: int = 1024,
        dropout: float = 0.3,
        negatives: int | None = 3,
        shortlist: int | None = 32,
    ) -> None:
        super().__init__(backbone, hidden, dropout)
        for name, count in (("negatives", negatives), ("shortlist", shortlist)):
            require(count is None or count >= 1, f"{name} must be 1 or more, or null, not {count}.")
        require(backbone.has_tokens, "The graph needs patches and words. Set the backbone's tokens to true.")
        self.graph, self.negatives, self.shortlist = graph, negatives, shortlist
        graph.build(backbone.width, backbone.image_width)

    def protocol(self) -> dict[str, object]:
        return {"shortlist": self.shortlist or "all pairs"}

    def embed_queries(self, parts: Parts) -> Embeddings:
        return replace(super().embed_queries(parts), extras=self._nodes(WORDS, *parts.values()))

    def embed_targets(self, parts: Parts) -> Embeddings:
        return replace(super().embed_targets(parts), extras=self._nodes(REGIONS, *parts.values()))

    def _nodes(self, modality: int, tokens: Tokens) -> dict[str, Tensor]:
        return self.graph.nodes(modality, tokens.values[:, 1:], tokens.mask[:, 1:])._asdict()

    def graph_terms(
        self, texts: Embeddings, images: Embeddings, chosen: Tensor, process: Process = ALONE
    ) -> Tensor:
        """(texts, images): the graph's term for each chosen pair, and 0 elsewhere."""
        pairs = chosen.nonzero(as_tuple=True)
        with self.autocast():
            score = partial(self.graph.score_pairs, Nodes(**texts.extras), Nodes(**images.extras))
            scored = process.shared(score, *pairs)
        return torch.zeros_like(chosen, dtype=torch.float32).index_put(pairs, scored)

    def score(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        cosines = super().score(queries, targets)
        return cosines + self.graph_terms(queries, targets, torch.ones_like(cosines, dtype=torch.bool))

    def own_scores(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        cosines = super().score(queries, targets)
        own = torch.eye(*cosines.shape, dtype=torch.bool, device=cosines.device)
        return (cosines + self.graph_terms(queries, targets, own)).diagonal()

    def train_scores(
        self, queries: Embeddings, targets: Embeddings, positive: Tensor, process: Process = ALONE
    ) -> Tensor:
        """Negatives without a graph get the mean term of those with one.

        Leaving them at 0 would reward the graph for merely being built, which gives the answer away.
        """
        cosines = super().score(queries, targets)
        if self.negatives is None:
            return cosines + self.graph_terms(queries, targets, torch.ones_like(positive), process)
        wrong = cosines.detach().masked_fill(positive, -torch.inf)
        hard = (_best(wrong, self.negatives) | _best(wrong.T, self.negatives).T) & ~positive
        terms = self.graph_terms(queries, targets, hard | positive, process)
        typical = (terms * hard).sum() / hard.sum().clamp(min=1)
        return cosines + terms.where(hard | positive, typical)

    def rank_scores(self, asked: Embeddings, gallery: Embeddings, reverse: bool = False) -> Tensor:
        """The shortlist in the graph's order, then the rest in the global order."""
        if self.shortlist is None:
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
