"""Features from inside a vision transformer.

Its last blocks keep what captions mention. Colour, texture and where each part lies are clearer lower down.
"""

from collections.abc import Sequence
from functools import cache
from math import ceil, isqrt

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from eigenlens.backbones.tower import BlockTower, Tower
from eigenlens.core.embeddings import Tokens
from eigenlens.core.errors import require
from eigenlens.core.progress import note


class TappedTower(Tower):
    """An image tower whose output also has ``taps``: some blocks' patches, averaged over a grid's cells.

    Those of frozen blocks are cached with the stem's output, ahead of it.

    Args:
        tower: One whose patches are its last tokens, and form a square.
        depths: Where the blocks are, as shares of the tower's depth. The last block is never tapped.
        grid: The number of cells along a side.
        inner_width: That of its blocks.
        width: That of its output.
    """

    def __init__(self, tower: BlockTower, depths: Sequence[float], grid: int, inner_width: int, width: int):
        require(
            all(0 < x < 1 for x in depths), f"taps are shares of the depth, between 0 and 1, not {depths}."
        )
        depth = len(tower.blocks)
        self.tapped = sorted({min(max(1, round(share * depth)), depth - 1) for share in depths})
        require(grid >= 1, f"tap_grid must be 1 or more, not {grid}.")
        super().__init__(tower.reader, tower.settings and (tower.settings, self.tapped, grid))
        self.tower, self.grid, self.width = tower, grid, width
        self.shape = len(self.tapped), grid * grid, inner_width
        """Of each picture's taps."""
        self._frozen = 0 if tower.trained == "all" else depth - tower.trained

    def stem(self, raw: Tokens) -> Tokens:
        own, taps = self._run(self.tower.embed(raw), 0, self._frozen)
        widest = max(self.shape[2], own.values.shape[2])
        dtype = (taps[0] if taps else own.values).dtype  # autocast's, which halves the cache
        parts = [pad(x.to(dtype), (0, widest - x.shape[2])) for x in (*taps, own.values)]
        return Tokens.of(torch.cat(parts, dim=1))

    def top(self, hidden: Tokens) -> Tokens:
        _, cells, inner_width = self.shape
        if self.settings is None:
            own, taps = self._run(self.tower.embed(hidden), 0, len(self.tower.blocks))
        else:
            count = cells * sum(block <= self._frozen for block in self.tapped)
            own = Tokens.of(hidden.values[:, count:, : inner_width if self.tower.trained else self.width])
            taps = [hidden.values[:, :count, :inner_width]]
            if self.tower.trained:
                own, above = self._run(own, self._frozen, len(self.tower.blocks))
                taps += above
        return own._replace(taps=torch.cat(taps, dim=1).unflatten(1, self.shape[:2]))

    def _run(self, hidden: Tokens, start: int, stop: int) -> tuple[Tokens, list[Tensor]]:
        tower, taps = self.tower, []
        for block in (block for block in self.tapped if start < block <= stop):
            hidden, start = tower.run(tower.blocks[start:block], hidden), block
            side = isqrt(int(hidden.values.shape[1]))
            patches = hidden.values[:, -side * side :]
            taps.append(patches.new_tensor(_averages(side, self.grid)) @ patches)
        rest = tower.finish if stop == len(tower.blocks) else tower.run
        return rest(tower.blocks[start:stop], hidden), taps


def tapped(tower: Tower, depths: Sequence[float] | None, grid: int, widths: tuple[int, int] | None) -> Tower:
    """With taps, if any are asked for. ``widths`` are those of :class:`TappedTower`, if it can have them."""
    if depths and widths and isinstance(tower, BlockTower) and len(tower.blocks) > 1:
        return TappedTower(tower, depths, grid, *widths)
    if depths:
        note("The taps are left out: only a plain transformer on square pictures has them.")
    return tower


@cache
def _averages(side: int, grid: int) -> np.ndarray:
    """(cells, patches): adaptive average pooling as a matrix, which ONNX can hold at any size."""
    along = np.zeros((grid, side))
    for cell in range(grid):
        first, end = cell * side // grid, ceil((cell + 1) * side / grid)
        along[cell, first:end] = 1 / (end - first)
    return np.kron(along, along)
