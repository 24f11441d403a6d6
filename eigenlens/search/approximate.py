"""Shortlists from compressed vectors, for indexes too large to score whole: FAISS's IVF-PQ, scanned fast.

A text's vector lies far from every picture's, so its best pictures are spread over many cells. That is why a
query scans so large a share of them.
"""

from collections.abc import Mapping
from math import ceil, isqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eigenlens.core.errors import extra

SHORTLIST = 2500
"""The fewest candidates that the model then scores exactly."""
LEAST_SCANNED, SHARE_SCANNED = 100_000, 0.3
_MOST_CELLS, _BLOCK = 1024, 2**16


def require_faiss() -> Any:
    with extra("faiss"):
        import faiss

    return faiss


def _quantizer(width: int, cells: int) -> Any:
    """Each two numbers of a vector become one of 16 points, which FAISS looks up in registers."""
    faiss = require_faiss()
    return faiss.index_factory(width, f"IVF{cells},PQ{width // 2}x4np", faiss.METRIC_INNER_PRODUCT)


def compress(vectors: Tensor) -> dict[str, Tensor]:
    """As plain tensors. A random rotation gives every two numbers a like share of the spread."""
    generator, width = torch.Generator().manual_seed(0), 4 * ceil(vectors.shape[1] / 4)
    cells = min(isqrt(len(vectors)), _MOST_CELLS)
    sample = vectors[torch.randint(len(vectors), (1000 + 40 * cells,), generator=generator)]
    rotation = torch.linalg.qr(torch.randn(width, width, generator=generator)).Q[: vectors.shape[1]]
    centre, quantizer = sample.mean(dim=0), _quantizer(width, cells)
    quantizer.cp.spherical = False  # centres of length 1 would leave more to encode than the vectors have
    quantizer.train(((sample - centre) @ rotation).numpy())
    codes = [quantizer.sa_encode(((some - centre) @ rotation).numpy()) for some in vectors.split(_BLOCK)]
    return {
        "rotation": rotation.contiguous(),
        "cells": torch.from_numpy(quantizer.quantizer.reconstruct_n()),
        "points": torch.from_numpy(require_faiss().vector_to_array(quantizer.pq.centroids)),
        "codes": torch.from_numpy(np.concatenate(codes)),
    }


class Shortlister:
    """Searches what :func:`compress` made."""

    def __init__(self, compressed: Mapping[str, Tensor]) -> None:
        faiss, self._rotation, cells = require_faiss(), compressed["rotation"], compressed["cells"]
        self._quantizer = quantizer = _quantizer(cells.shape[1], len(cells))  # it owns the cells
        quantizer.quantizer.add(cells.numpy())
        faiss.copy_array_to_vector(compressed["points"].numpy(), quantizer.pq.centroids)
        quantizer.is_trained = True
        quantizer.add_sa_codes(compressed["codes"].numpy())
        self._scan = faiss.IndexIVFPQFastScan(quantizer)
        self._scan.nprobe = ceil(len(cells) * min(max(SHARE_SCANNED, LEAST_SCANNED / quantizer.ntotal), 1))

    def __call__(self, query: Tensor, top: int) -> Tensor:
        """The rows, in order, that very likely hold the ``top`` best for a vector."""
        count = min(max(SHORTLIST, 25 * top), self._scan.ntotal)
        (rows,) = self._scan.search((query.cpu() @ self._rotation).numpy()[None], count)[1]
        return torch.from_numpy(np.sort(rows[rows >= 0])).to(query.device)
