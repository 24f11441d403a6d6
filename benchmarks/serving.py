"""A model in service: the app's API over many pictures, and the ONNX export."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from statistics import median
from urllib.parse import quote
from urllib.request import urlopen

import numpy as np

import eigenlens
from benchmarks.measuring import CLIP, Line, Measured, alone, limit, new_folder, now, typical, whole_command
from benchmarks.scale import large_index
from eigenlens.datamodules import Flickr8k
from eigenlens.datamodules.scenes import write_scenes


def api(data: Path, scratch: Path) -> Iterator[Line]:
    write_scenes(scenes := new_folder(scratch), {"train": 1})
    command = [
        sys.executable,
        "-m",
        "eigenlens",
        "serve",
        str(large_index(CLIP, scenes / "images", new_folder(scratch))),
    ]
    texts = [str(pair.query.text) for pair in Flickr8k(data / "flickr8k").read_pairs("test")[:200]]
    with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        (address,) = re.findall(r"http://\S+", server.stdout.readline())

        def ask(text: str) -> float:
            start = now()
            with urlopen(f"{address}api/search?text={quote(text)}") as answer:
                assert len(json.load(answer)) == 10
            return now() - start

        try:
            for clients in (1, 8):
                with ThreadPoolExecutor(clients) as pool:
                    took = Measured(median(pool.map(ask, texts)))
                work = f"A text query of the API over 100,000 pictures, {clients} at once"
                yield limit(work, took)
        finally:
            server.kill()


def _encode(export: Path | None, images: list[str], texts: list[str]) -> Measured:
    if export:
        sys.path.insert(0, str(export))
    model = import_module("encode") if export else eigenlens.load(CLIP, precision=32)
    query = typical(lambda: model.encode_queries(text=texts[:1]))
    queries = np.concatenate(
        [model.encode_queries(text=texts[at : at + 50]) for at in range(0, len(texts), 50)]
    )
    model.encode_targets(image=images[:2])
    start = now()
    targets = np.concatenate(
        [model.encode_targets(image=images[at : at + 25]) for at in range(0, len(images), 25)]
    )
    return Measured(now() - start, result=(query, (-queries @ targets.T).argsort(axis=1)[:, :10]))


def onnx(data: Path, scratch: Path) -> Iterator[Line]:
    """Untrained ViT-B/32 on Flickr8k's test pictures, with the first caption of each."""
    pairs = Flickr8k(data / "flickr8k").read_pairs("test")[::5]
    images, texts, exact = [str(x.target.image) for x in pairs], [str(x.query.text) for x in pairs], None
    for name, flags in (("torch, float32", None), ("ONNX", []), ("ONNX, int8", ["--int8"])):
        if export := None if flags is None else new_folder(scratch):
            whole_command("eigenlens", ["export", CLIP, "--format", "onnx", "--out", export, *(flags or [])])
        measured = alone(_encode, export, images, texts)
        query, top = measured.result
        exact, hits = top if exact is None else exact, top == np.arange(len(top))[:, None]
        yield {
            "ViT-B/32 as": name,
            "Size": f"{sum(x.stat().st_size for x in export.iterdir()) / 1e6:,.0f} MB" if export else "",
            "A text": str(query),
            "Pictures a second": f"{len(images) / measured.seconds:.0f}",
            "Flickr8k R@1 / R@10": f"{100 * hits[:, 0].mean():.1f} / {100 * hits.any(axis=1).mean():.1f}",
            "Of torch's top 10": f"{(top[:, :, None] == exact[:, None]).any(axis=2).mean():.1%}",
        }
