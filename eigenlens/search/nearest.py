"""The best rows of a gallery for queries that are already embedded."""

import os
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import require
from eigenlens.core.pictures import identity
from eigenlens.core.records import Side
from eigenlens.models import Retriever
from eigenlens.search.approximate import Shortlister
from eigenlens.search.gallery import Gallery


class Nearest:
    """Holds the gallery on the model's device, and scores it as evaluation does."""

    def __init__(self, model: Retriever, gallery: Gallery) -> None:
        self._model, self._gallery = model, gallery
        self._embeddings = gallery.embeddings.map(lambda tensor: tensor.to(model.device))

    @cached_property
    def _shortlist(self) -> Shortlister | None:
        return Shortlister(self._gallery.compressed) if self._gallery.compressed else None

    def __call__(
        self,
        asked: Embeddings,
        side: Side,
        top: int,
        own: Sequence[str | None],
        allowed: Tensor | None = None,
        exact: bool = False,
    ) -> list[list[tuple[int, float]]]:
        """For each embedded query, the best rows and their scores, without copies of its ``own`` picture."""
        every = range(len(self._gallery.paths))
        if exact or allowed is not None or not self._shortlist:
            scores = self._scores(asked, side, self._embeddings)
            if allowed is not None:
                scores = scores.masked_fill(~allowed.to(scores.device), -torch.inf)
            return [self._best(row, every, picture, top) for row, picture in zip(scores, own, strict=True)]
        found = []
        for at, picture in enumerate(own):
            one, rows = asked[at : at + 1], self._shortlist(asked.vectors[at], top)
            best = self._best(self._scores(one, side, self._embeddings[rows])[0], rows.tolist(), picture, top)
            found += [best] if len(best) == top else self(one, side, top, [picture], exact=True)
        return found

    def _scores(self, asked: Embeddings, side: Side, gallery: Embeddings) -> Tensor:
        with self._model.inferring():
            as_query = side == "query"
            scores = (
                self._model.rank_scores(asked, gallery) if as_query else asked.vectors @ gallery.vectors.T
            )
        require(scores.isfinite().all(), "The model's scores are not finite.")
        return scores

    def _best(
        self, scores: Tensor, rows: Sequence[int], own: str | None, top: int
    ) -> list[tuple[int, float]]:
        def is_own(row: int) -> bool:
            if not own:
                return False
            same = self._gallery.identities[row].startswith(identity(own))
            return same or os.path.realpath(self._gallery.paths[row]) == os.path.realpath(own)

        count = top + 1
        while True:  # the picture may have any number of copies
            values, places = (x.tolist() for x in scores.topk(min(count, len(scores))))
            found = [(rows[at], x) for at, x in zip(places, values, strict=True) if x > -torch.inf]
            best = [(row, x) for row, x in found if not is_own(row)]
            if len(best) >= top or len(found) < count:
                return best[:top]
            count *= 4
