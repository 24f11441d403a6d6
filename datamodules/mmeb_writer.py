"""Writing a dataset in MMEB's layout."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from eigenlens.core.files import atomic_write, read_json, write_text
from eigenlens.core.records import Item


def write_dataset(
    root: Path, name: str, kind: str, split: str, rows: Sequence[tuple[Item, Sequence[Item]]]
) -> None:
    """Write one split of one dataset, and list the dataset in ``datasets.json``.

    Args:
        root: The folder that gets ``MMEB-train/`` and ``MMEB-eval/``.
        name: The dataset. Without a ``train`` split it counts as held out.
        kind: Datasets of one kind are averaged.
        split: ``train``, ``val`` or ``test``.
        rows: Each query with its candidates, the right one first. In training, the others are hard negatives.
    """
    folder = root / ("MMEB-train" if split == "train" else "MMEB-eval")

    def cells(item: Item) -> tuple[str, str]:
        return item.text or "", Path(os.path.relpath(item.image, folder)).as_posix() if item.image else ""

    if split == "train":
        columns = ["qry", "qry_image_path", "pos_text", "pos_image_path", "neg_text", "neg_image_path"]
        several = any(len(offered) > 2 for _, offered in rows)

        def wrong(items: Sequence[Item]) -> Sequence[object]:
            pairs = [cells(item) for item in items or [Item()]]
            return list(map(list, zip(*pairs, strict=True))) if several else pairs[0]

        lines: list[tuple[object, ...]] = [
            (*cells(query), *cells(offered[0]), *wrong(offered[1:])) for query, offered in rows
        ]
    else:
        columns = ["qry_text", "qry_img_path", "tgt_text", "tgt_img_path"]
        known = {item: cells(item) for item in {item for _, offered in rows for item in offered}}
        lines = [
            (*cells(query), *map(list, zip(*map(known.__getitem__, offered), strict=True)))
            for query, offered in rows
        ]
    with atomic_write(folder / name / f"{'original' if split == 'train' else split}-00000.parquet") as file:
        pd.DataFrame(lines, columns=columns).to_parquet(file)
    listing = root / "datasets.json"
    entry = {"kind": kind, "held_out": not (root / "MMEB-train" / name).exists()}
    write_text(
        listing, json.dumps((read_json(listing) if listing.exists() else {}) | {name: entry}, indent=2)
    )
