"""SA-GAT's graph: the regions and words of one image-text pair, joined by sparse edges."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, leaky_relu

from eigenlens.core.errors import require
from eigenlens.core.settings import Configurable

WORDS, REGIONS = 0, 1
CHUNK = 256
"""Pairs scored at once on a CPU: few enough for their nodes to stay in its cache."""
_ABSENT = -1e4
_GATE = 10.0  # the gates start at zero; this lets them open within a few dozen steps


class Nodes(NamedTuple):
    """The nodes of some items of one modality, with all that does not depend on their partners."""

    values: Tensor
    """(N, L, width), unit length."""
    mask: Tensor
    """(N, L), false at padding, which is never a node."""
    settled: Tensor
    """The values after the first layer's edges within the modality."""
    offered: Tensor
    """What the first layer sends to the other modality."""

    def take(self, items: Tensor, length: int | None = None) -> Nodes:
        return Nodes(*(tensor[:, :length].index_select(0, items) for tensor in self))


class Edges(NamedTuple):
    """A binary adjacency of one edge type, as a list of neighbours for each receiving node."""

    senders: Tensor | None
    """(N, L, K) the neighbours' positions; None when the list is every node in order."""
    kept: Tensor
    """(N, L, K), true where that entry is an edge."""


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
        self.to_own, self.to_other = (nn.Linear(width, width, bias=False) for _ in range(2))
        nn.init.zeros_(self.to_own.weight)
        nn.init.zeros_(self.to_other.weight)


class PairGraph(Configurable, nn.Module):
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
        self.updates: Any = nn.ModuleList(
            nn.ModuleList(_Update(width, heads) for _ in range(2)) for _ in range(layers - 1)
        )
        self.last = nn.ModuleList(GraphAttention(width, heads) for _ in range(2))
        self.importance = nn.ModuleList(nn.Linear(width, 1, bias=False) for _ in range(2))
        self.gates = nn.Parameter(torch.zeros(2))
        self.projections = nn.ModuleList()

    def build(self, word_width: int, region_width: int) -> None:
        """Features of one width start from the same projection, which keeps the backbone's alignment."""
        starts = {
            size: nn.init.orthogonal_(torch.empty(self.width, size)) for size in (word_width, region_width)
        }
        for size in (word_width, region_width):
            projection = nn.Linear(size, self.width)
            projection.load_state_dict({"weight": starts[size], "bias": torch.zeros(self.width)})
            self.projections.append(projection)

    def nodes(self, modality: int, features: Tensor, mask: Tensor) -> Nodes:
        """The nodes of texts (``WORDS``) or of images (``REGIONS``), from (N, L, D) features."""
        values = _unit(self.projections[modality](layer_norm(features, features.shape[-1:])))
        if not self.updates:
            return Nodes(values, mask, values[..., :0], values[..., :0])
        return self._prepare(self.updates[0][modality], values, mask, self.own_edges(values, mask))

    def _prepare(self, update: _Update, h: Tensor, mask: Tensor, edges: Edges) -> Nodes:
        return Nodes(h, mask, h + update.within(h, h, update.to_own(h), edges), update.to_other(h))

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

    def own_edges(self, values: Tensor, mask: Tensor) -> Edges:
        return self.edges(values.detach() @ values.detach().mT, mask, self_loops=True)

    def cross_edges(self, words: Nodes, regions: Nodes) -> list[Edges]:
        """The edges into the words, and those into the regions."""
        similarity = words.values.detach() @ regions.values.detach().mT
        return [self.edges(similarity, regions.mask), self.edges(similarity.mT, words.mask)]

    def forward(self, words: Nodes, regions: Nodes) -> Tensor:
        """The graph term (P,) of P pairs: row p of ``words`` with row p of ``regions``."""
        nodes, directions = [words, regions], ((WORDS, REGIONS), (REGIONS, WORDS))
        across = self.cross_edges(words, regions)
        within = [self.own_edges(side.values, side.mask) for side in nodes if len(self.updates) > 1]
        h = [words.values, regions.values]
        for layer, updates in enumerate(self.updates):
            if layer:
                nodes = [
                    self._prepare(updates[own], h[own], nodes[own].mask, within[own]) for own, _ in directions
                ]
            h = [
                _unit(
                    nodes[own].settled
                    + updates[own].across(h[own], h[other], nodes[other].offered, across[own])
                )
                for own, other in directions
            ]
        score = torch.zeros(len(words.values), device=words.values.device)
        for own, other in directions:
            received = self.last[own](h[own], h[other], h[other], across[own])
            agreement = (h[own] * received).sum(dim=2).float()
            importance = self.importance[own](h[own])[..., 0].float() * self.width**0.5
            pooled = (importance.masked_fill(~nodes[own].mask, _ABSENT).softmax(dim=1) * agreement).sum(dim=1)
            score = score + _GATE * self.gates[own] * pooled
        return score

    def score_pairs(self, words: Nodes, regions: Nodes, texts: Tensor, images: Tensor) -> Tensor:
        """The graph term of each pair ``(texts[p], images[p])``, in chunks of similar text length."""
        lengths, order = words.mask.sum(dim=1)[texts].sort(stable=True)
        size = CHUNK if texts.device.type == "cpu" else 32 * CHUNK
        longest = [int(chunk[-1]) for chunk in lengths.cpu().split(size)]
        terms = [
            self(words.take(texts[chunk], length), regions.take(images[chunk]))
            for chunk, length in zip(order.split(size), longest, strict=True)
        ]
        return torch.cat(terms)[order.argsort()]


def _unit(x: Tensor) -> Tensor:
    """Unit length in the input's precision, where ``normalize`` would switch to float32 on a GPU."""
    return x * torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp(min=1e-4).reciprocal().to(x.dtype)
