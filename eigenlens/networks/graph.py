"""SA-GAT's graph: the regions and words of one image-text pair, joined by sparse edges."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, leaky_relu, normalize

from eigenlens.core.errors import require

_ABSENT = -1e4
_GATE = 10.0  # the gates start at zero; this lets them open within a few dozen steps


class Nodes(NamedTuple):
    """The nodes of some items of one modality."""

    values: Tensor
    """(N, L, width), unit length."""
    mask: Tensor
    """(N, L), false at padding, which is never a node."""

    def take(self, items: Tensor) -> "Nodes":
        return Nodes(self.values.index_select(0, items), self.mask.index_select(0, items))


class Edges(NamedTuple):
    """A binary adjacency of one edge type, as a list of neighbours for each receiving node."""

    senders: Tensor | None
    """(N, L, K) the neighbours' positions; None when the list is every node in order."""
    kept: Tensor
    """(N, L, K), true where that entry is an edge."""

    def take(self, items: Tensor) -> "Edges":
        return Edges(None if self.senders is None else self.senders[items], self.kept[items])


class GraphAttention(nn.Module):
    """Multi-head graph attention over one edge type: softmax_j LeakyReLU(a·h_i + b·h_j)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.receiver, self.sender = nn.Linear(width, heads), nn.Linear(width, heads, bias=False)

    def forward(self, receivers: Tensor, senders: Tensor, values: Tensor, edges: Edges) -> Tensor:
        """Each receiver's weighted mean of its neighbours' ``values``; zero if it has none."""
        count, sending = senders.shape[:2]
        own = self.receiver(receivers).transpose(1, 2)[..., None]  # (N, heads, L, 1)
        other = self.sender(senders).transpose(1, 2)[:, :, None]  # (N, heads, 1, S)
        kept = edges.kept[:, None]
        if edges.senders is not None:
            index = edges.senders[:, None].expand(-1, self.heads, -1, -1)
            other = other.gather(3, index.flatten(2)[:, :, None]).view(index.shape)
        weights = leaky_relu(own + other, 0.2).masked_fill(~kept, _ABSENT).softmax(dim=3).to(own.dtype) * kept
        if edges.senders is not None:  # one small matrix product is faster than gathering the values
            weights = weights.new_zeros(*index.shape[:3], sending).scatter_(3, index, weights)
        per_head = values.view(count, sending, self.heads, -1).transpose(1, 2)
        return (weights @ per_head).transpose(1, 2).flatten(2)


class _Update(nn.Module):
    """One layer's update of one modality's nodes. It starts as the identity."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.within, self.across = GraphAttention(width, heads), GraphAttention(width, heads)
        self.own_values, self.other_values = (nn.Linear(width, width, bias=False) for _ in range(2))
        nn.init.zeros_(self.own_values.weight)
        nn.init.zeros_(self.other_values.weight)


class PairGraph(nn.Module):
    """Scores an image-text pair by graph attention over its regions and words.

    All layers but the last update the nodes along all four edge types. The last measures how well each
    node agrees with what it receives from the other modality, and that is pooled into the score.

    Args:
        width: The width of a node.
        layers: The number of attention layers.
        heads: The number of attention heads.
        top_k: A node keeps this many of its most similar neighbours per edge type; null keeps all.
        threshold: An edge also needs a cosine above this; null drops the condition.
    """

    def __init__(
        self,
        width: int = 128,
        layers: int = 2,
        heads: int = 4,
        top_k: int | None = 3,
        threshold: float | None = 0.0,
    ) -> None:
        super().__init__()
        require(layers >= 1 and heads >= 1, "The graph needs at least one layer and one head.")
        require(width % heads == 0, f"The graph's width {width} must be a multiple of its {heads} heads.")
        require(top_k is None or top_k >= 1, f"The graph's top_k must be 1 or more, or null, not {top_k}.")
        self.width, self.top_k, self.threshold = width, top_k, threshold
        # Everything comes in twos: for the words, then for the regions.
        self.updates = nn.ModuleList(_Update(width, heads) for _ in range(2 * (layers - 1)))
        self.last = nn.ModuleList(GraphAttention(width, heads) for _ in range(2))
        self.importance = nn.ModuleList(nn.Linear(width, 1, bias=False) for _ in range(2))
        self.gates = nn.Parameter(torch.zeros(2))
        self.projections = nn.ModuleList()

    def build(self, feature_width: int) -> None:
        """Both modalities start from one orthogonal projection, which keeps the backbone's alignment."""
        start = nn.init.orthogonal_(torch.empty(self.width, feature_width))
        for _ in range(2):
            projection = nn.Linear(feature_width, self.width)
            projection.load_state_dict({"weight": start, "bias": torch.zeros(self.width)})
            self.projections.append(projection)

    def nodes(self, modality: int, features: Tensor) -> Tensor:
        """Word (modality 0) or region (1) features as node values."""
        projected = self.projections[modality](layer_norm(features, features.shape[-1:]))
        return normalize(projected, dim=-1).to(projected.dtype)

    @torch.no_grad()
    def edges(self, similarity: Tensor, senders: Tensor, self_loops: bool = False) -> Edges:
        """Filter (N, L, S) cosines. ``senders`` (N, S) masks the padding."""
        similarity = similarity.float().masked_fill(~senders[:, None], -torch.inf)
        if self_loops:
            similarity.diagonal(dim1=1, dim2=2).fill_(torch.inf)
        index = None
        if self.top_k is not None:
            similarity, index = similarity.topk(min(self.top_k + self_loops, similarity.shape[2]))
        return Edges(index, similarity > (-torch.inf if self.threshold is None else self.threshold))

    def cross_edges(self, words: Nodes, regions: Nodes) -> list[Edges]:
        """For aligned pairs: the edges into the words, and those into the regions."""
        similarity = words.values.detach() @ regions.values.detach().mT
        return [self.edges(similarity, regions.mask), self.edges(similarity.mT, words.mask)]

    def forward(self, words: Nodes, regions: Nodes, texts: Tensor, images: Tensor) -> Tensor:
        """The graph term (P,) of the pairs ``(texts[p], images[p])``."""
        items, pairs = (words, regions), (texts, images)
        nodes = [side.take(index) for side, index in zip(items, pairs, strict=True)]
        across = self.cross_edges(*nodes)
        h = [side.values for side in nodes]
        if self.updates:
            # Edges within a modality, and the first layer's projections, depend on one item only.
            within = [self.edges(x.detach() @ x.detach().mT, mask, self_loops=True) for x, mask in items]
            h = self._layer(0, [side.values for side in items], h, within, across, pairs)
            for layer in range(1, len(self.updates) // 2):
                per_pair = [edges.take(index) for edges, index in zip(within, pairs, strict=True)]
                h = self._layer(layer, h, h, per_pair, across, None)
        score = torch.zeros(len(texts), device=texts.device)
        for own, other in ((0, 1), (1, 0)):
            received = self.last[own](h[own], h[other], h[other], across[own])
            agreement = (h[own] * received).sum(dim=2, dtype=torch.float32)
            importance = self.importance[own](h[own])[..., 0].float() * self.width**0.5
            pooled = (importance.masked_fill(~nodes[own].mask, _ABSENT).softmax(dim=1) * agreement).sum(dim=1)
            score = score + _GATE * self.gates[own] * pooled
        return score

    def _layer(
        self,
        layer: int,
        sources: list[Tensor],
        h: list[Tensor],
        within: list[Edges],
        across: list[Edges],
        pairs: tuple[Tensor, Tensor] | None,
    ) -> list[Tensor]:
        """Update the nodes ``h``. With ``pairs``, ``sources`` holds the same nodes once per item."""

        def per_pair(side: int, tensor: Tensor) -> Tensor:
            return tensor if pairs is None else tensor.index_select(0, pairs[side])

        updated = []
        for own, other in ((0, 1), (1, 0)):
            update, x = self.updates[2 * layer + own], sources[own]
            assert isinstance(update, _Update)
            inner = x + update.within(x, x, update.own_values(x), within[own])
            values = per_pair(other, update.other_values(sources[other]))
            total = per_pair(own, inner) + update.across(h[own], h[other], values, across[own])
            updated.append(total * total.square().sum(dim=2, keepdim=True).add(1e-6).rsqrt().to(total.dtype))
        return updated
