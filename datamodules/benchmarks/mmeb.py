"""MMEB (Jiang et al., 2024): classification, VQA, retrieval and grounding, all as ranking."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens.core.errors import require
from eigenlens.core.records import Item, Question, Sample, Split, Task
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.benchmarks import mmeb_hub
from eigenlens.datamodules.benchmarks.layouts import first_existing, official_format
from eigenlens.datamodules.benchmarks.mmeb_catalog import (
    OFFICIAL,
    Entry,
    averages,
    read_catalog,
    training_name,
)
from eigenlens.datamodules.noise import Part
from eigenlens.sheets.parquet import read_parquet
from eigenlens.sheets.rows import resolve


class MMEB(RetrievalData):
    """The official parquet files and their pictures, in ``MMEB-train/`` and ``MMEB-eval/``.

    Args:
        datasets: Only these, by their evaluation names. By default, all that the folder has.
        train_rows: Train on at most this many rows of each dataset, always the same random ones.
        eval_rows: Evaluate only this many first queries of each dataset.
        hard_negatives: Add the negatives that training rows supply to the batch's targets.
        together: Rows come in runs of this many from one dataset, whose targets are harder negatives than
            those of other datasets. 1 mixes them freely, as the paper does.
        download: Fetch what is missing from the Hugging Face hub into ``root``.
    """

    parts = {"target": Part("target")}  # noqa: RUF012
    source = "It needs the hub's TIGER-Lab/MMEB-train and MMEB-eval. --data.download true fetches them."
    subfolder = ""

    def __init__(
        self,
        datasets: list[str] | None = None,
        train_rows: int | None = 100_000,
        eval_rows: int | None = None,
        hard_negatives: bool = True,
        together: int = 1,
        download: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for name, cap in (("train_rows", train_rows), ("eval_rows", eval_rows)):
            require(cap is None or cap >= 1, f"{name} must be 1 or more, or null, not {cap}.")
        require(together >= 1, f"together must be 1 or more, not {together}.")
        self.datasets, self.train_rows, self.eval_rows = datasets, train_rows, eval_rows
        self.hard_negatives, self.together, self.download = hard_negatives, together, download
        self.folder = self.root / self.subfolder
        self.catalog: dict[str, Entry] = {}

    def setup(self, stage: str) -> None:
        if not self.catalog:
            self.catalog = read_catalog(self.folder)
            unknown = ", ".join(sorted(set(self.datasets or ()) - set(self.catalog)))
            require(not unknown, f"There is no dataset {unknown}. Allowed: {', '.join(self.catalog)}.")
            if self.download:
                mmeb_hub.fetch_eval(self.folder, self.datasets or list(self.catalog))
                if stage == "fit":
                    mmeb_hub.fetch_train(self.folder, self._trained())
        super().setup(stage)

    def _trained(self) -> list[str]:
        return [
            training_name(name) for name in self.datasets or self.catalog if not self.catalog[name].held_out
        ]

    def _tables(self, part: str, name: str, split: str) -> list[Path]:
        tables = sorted((self.folder / part / name).glob(f"{split}-*.parquet"))
        if split != "val" and self.datasets:
            require(tables, self.missing(f"There is no {part}/{name}/{split}-*.parquet"))
        return tables

    def read_train(self) -> Iterator[Sample]:
        for name in self._trained():
            item = _items(self.folder / "MMEB-train")
            rows: list[Sample] = []
            for path in self._tables("MMEB-train", name, "original"):
                with official_format(path):
                    for row in read_parquet(path).to_pylist():
                        query, target = (
                            item(row["qry"], row["qry_image_path"]),
                            item(row["pos_text"], row["pos_image_path"]),
                        )
                        wrong = _negatives(row, item) if self.hard_negatives else ()
                        rows.append(Sample(query, target, len(rows) + 1, negatives=wrong, subset=name))
            chosen = np.random.default_rng(0).permutation(len(rows))[: self.train_rows]
            yield from (rows[at] for at in sorted(chosen))

    def _questions(self, name: str, split: str) -> Iterator[Question]:
        folder = self.folder / "MMEB-eval"
        item = _items(first_existing([folder / "eval_images", folder / "images"]) or folder)
        for path in self._tables("MMEB-eval", name, split):
            with official_format(path):
                for number, row in enumerate(read_parquet(path).to_pylist(), 1):
                    texts, images = row["tgt_text"], row["tgt_img_path"]
                    require(
                        texts and len(texts) == len(images),
                        f"{path}, row {number}: tgt_text and tgt_img_path must be lists of one length.",
                    )
                    offered = tuple(map(item, texts, images, strict=True))
                    yield Question(
                        item(row["qry_text"], row["qry_img_path"]), offered[:1], candidates=offered
                    )

    def read_split(self, name: str) -> Split | None:
        tasks, cut = [], False
        for dataset in self.datasets or self.catalog:
            rest = self._questions(dataset, name)
            if questions := list(islice(rest, self.eval_rows)):
                gallery = dict.fromkeys(item for question in questions for item in question.candidates or ())
                tasks.append(Task(questions, list(gallery), (1,), f"{dataset}_"))
                cut |= next(rest, None) is not None
        whose = "MMEB's" if self.catalog is OFFICIAL else "this folder's"
        coverage = (
            f"{len(tasks)} of {whose} {len(self.catalog)} datasets" + f", {self.eval_rows} queries each" * cut
        )
        extent = "partial" if cut or len(tasks) < len(self.catalog) else "full"
        return Split(name, tasks, {"coverage": f"{extent}: {coverage}"}) if tasks else None

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        return averages(
            {key.removesuffix("_recall@1"): value for key, value in recalls.items()}, self.catalog
        )


def _items(folder: Path) -> Callable[[str | None, str | None], Item]:
    """Makes each distinct item once. Texts are kept exactly: the trailing newline is the pooled token."""
    return cache(lambda text, path: Item(resolve(folder, path) if path else None, text or ""))


def _negatives(row: dict[str, Any], item: Callable[[str | None, str | None], Item]) -> tuple[Item, ...]:
    """Either column may be a list. A single value goes with each entry of the other."""
    cells = row.get("neg_text"), row.get("neg_image_path")
    count = max((len(cell) for cell in cells if isinstance(cell, list)), default=1)
    texts, paths = (cell if isinstance(cell, list) else [cell] * count for cell in cells)
    return tuple(item(text, path) for text, path in zip_longest(texts, paths) if text or path)
