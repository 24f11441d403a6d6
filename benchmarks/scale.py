"""Time and memory on large inputs, with stand-in data."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from benchmarks.measuring import (
    DEVICE,
    Line,
    Measured,
    alone,
    autocast,
    limit,
    new_folder,
    now,
    typical,
    whole_command,
)
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.records import Item, Question, Side, Split, Task
from eigenlens.datamodules.scenes import write_scenes
from eigenlens.evaluation.ranking import Embedded, Ranking
from eigenlens.models import PairGraph
from eigenlens.models.pair_graph import REGIONS, WORDS
from eigenlens.search.gallery import Gallery
from eigenlens.workflows import Index
from tests import tiny


def _rank_a_million() -> Measured:
    gallery = [Item(str(number)) for number in range(1_000_000)]
    questions = [Question(Item(text=str(number)), (gallery[number],)) for number in range(10_000)]
    vectors = torch.randn(len(gallery), 512, device=DEVICE)
    start, split = now(), Split("test", [Task(questions, gallery, (1, 10))])
    sides: dict[Side, Embedded] = {
        side: Embedded(Embeddings(vectors[: len(items)]), {item: at for at, item in enumerate(items)})
        for side, items in split.distinct.items()
    }
    assert Ranking(split, sides, lambda q, g, _: q.vectors @ g.vectors.T).result().summary["recall@1"] == 100
    return Measured(now() - start)


def a_million_vectors(data: Path, scratch: Path) -> Iterator[Line]:
    yield limit(
        "Rank 10,000 queries against 1,000,000 vectors of 512",
        f"{alone(_rank_a_million).gigabytes:.1f} GB",
    )


def coco_5k(data: Path, scratch: Path) -> Iterator[Line]:
    root, rng = new_folder(scratch), np.random.default_rng(0)
    np.save(root / "testall_ims.npy", rng.random((5000, 49, 512), np.float32).astype(np.float16))
    captions = [
        " ".join(rng.choice(tiny.WORDS, rng.integers(8, 17) if at % 500 else 50)) for at in range(25_000)
    ]
    (root / "testall_caps.txt").write_text("\n".join(captions))
    flags = [
        "--data.root",
        root,
        "--model.backbone.region_width",
        512,
        "--trainer.default_root_dir",
        root / "run",
    ]
    measured = whole_command(
        "eigenlens", ["test", "-c", "experiments/regions_sagat.yaml", *flags, "--data.folds", 0]
    )
    yield limit("SA-GAT `test` at COCO 5K's size, stand-in regions", f"{measured.gigabytes:.1f} GB")


@torch.no_grad()
def sparse_graph(data: Path, scratch: Path) -> Iterator[Line]:
    def time(graph: PairGraph) -> Measured:
        graph.build(512, 512)
        graph.to(DEVICE)
        with autocast():
            words, regions = (
                graph.nodes(
                    side,
                    torch.randn(128, count, 512, device=DEVICE),
                    torch.ones(128, count, device=DEVICE) > 0,
                )
                for side, count in ((WORDS, 13), (REGIONS, 49))
            )
            return typical(lambda: graph.score_pairs(words, regions, *pairs), 5)

    pairs = torch.randint(128, (2, 4096), device=DEVICE)
    sparse, dense = time(PairGraph()), time(PairGraph(top_k=None, threshold=None))
    measured = f"{sparse} against {dense}: **{sparse.seconds / dense.seconds:.2f}×** the time"
    yield limit("SA-GAT's sparse graph against the dense one, the same 4,096 pairs", measured)


def large_index(model: Path | str, pictures: Path, folder: Path) -> Path:
    """The index of a few pictures is repeated to 100,000 rows, each with a vector of its own."""
    Index.build(model, pictures, folder)
    few = Gallery.read(folder)
    many = few.embeddings[torch.arange(100_000) % len(few.paths)]
    many = replace(many, vectors=normalize(many.vectors + torch.randn_like(many.vectors) / 50, dim=1))
    paths = [f"/{number}.jpg" for number in range(len(many))]
    replace(few, paths=paths, identities=paths, embeddings=many).write(folder)
    return folder


def search(data: Path, scratch: Path) -> Iterator[Line]:
    write_scenes(scenes := new_folder(scratch), {"train": 1})
    picture, sketch = (scenes / folder / "00000.png" for folder in ("images", "drawings"))
    queries: dict[str, dict[str, Any]] = {
        "rankvr": {"image": picture},
        "sagat": {},
        "taskformer": {"sketch": sketch},
        "fanoise": {"image": picture},
    }
    for name, query in queries.items():
        run = new_folder(scratch)
        flags = ["--data.root", scenes, "--trainer.max_steps", 1, "--trainer.default_root_dir", run]
        whole_command("eigenlens", ["fit", "-c", f"experiments/scenes_{name}.yaml", *flags])
        index = Index.open(large_index(run, scenes / "images", run / "index"))
        measured = typical(
            partial(index.search, text="make the small red circle at the top left blue", **query)
        )
        yield limit(f"`Index.search` over 100,000 pictures, `scenes_{name}`", measured)
