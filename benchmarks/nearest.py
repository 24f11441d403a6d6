"""An approximate index against FAISS's exact one, with real captions as queries."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import faiss
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from benchmarks.measuring import CLIP, Line, Measured, alone, limit, new_folder, now, race
from eigenlens import Index
from eigenlens.core.embeddings import Embeddings
from eigenlens.datamodules import Flickr8k
from eigenlens.search.approximate import compress
from eigenlens.search.gallery import Gallery

VECTORS, QUERIES, TOP = 1_000_000, 200, 10


def a_query(data: Path, scratch: Path) -> Iterator[Line]:
    flickr, real, mixed = Flickr8k(data / "flickr8k"), new_folder(scratch), new_folder(scratch)
    pairs = [pair for split in ("train", "val", "test") for pair in flickr.read_pairs(split)]
    index = Index.build(CLIP, [str(pair.target.image) for pair in pairs], real, approximate=True)
    queries = torch.from_numpy(index.model.encode_queries([x.query.text for x in pairs[::-5][:QUERIES]]))
    index.model.save(mixed / "model")
    building = alone(_write_mixed, real, mixed)
    for folder, work in ((mixed, "mixed from real ones"), (real, "of real photos")):
        ours, theirs = (alone(side, folder, queries) for side in (_ours, _faiss))
        found = np.mean([np.isin(*pair).mean() for pair in zip(theirs.result, ours.result, strict=True)])
        work = f"A query over {len(Gallery.read(folder).paths):,} vectors {work}, `--approximate`"
        yield race(work, "FAISS's exact index", ours, theirs, f"{found:.1%} of the top {TOP}")
    yield limit(f"Compressing {VECTORS:,} vectors for `--approximate`", building)


def _write_mixed(real: Path, out: Path) -> Measured:
    """Each vector is a random blend of three real ones."""
    torch.manual_seed(0)
    few, shape = Gallery.read(real), (VECTORS, 3)
    picks, shares = torch.randint(len(few.paths), shape), torch.rand(shape)
    vectors = embedding_bag(picks, few.embeddings.vectors, mode="sum", per_sample_weights=shares)
    normalize(vectors, out=vectors)
    paths, start = [f"/{number}.jpg" for number in range(VECTORS)], now()
    many = replace(few, paths=paths, identities=paths, embeddings=Embeddings(vectors))
    many, seconds = replace(many, compressed=compress(vectors)), now() - start
    many.write(out)
    return Measured(seconds)


def _ours(folder: Path, queries: Tensor) -> Measured:
    index, times, found = Index.open(folder), [], []
    for query in queries:
        start = now()
        (best,) = index.nearest(Embeddings(query[None]), "query", TOP, [None])
        times.append(now() - start)
        found.append([row for row, _ in best])
    return Measured(median(times), result=found)


def _faiss(folder: Path, queries: Tensor) -> Measured:
    index, times, found = faiss.IndexFlatIP(queries.shape[1]), [], []
    index.add(Gallery.read(folder).embeddings.vectors.numpy())
    for query in queries.numpy():
        start = now()
        found.append(index.search(query[None], TOP)[1][0])
        times.append(now() - start)
    return Measured(median(times), result=found)
