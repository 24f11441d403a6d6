"""CIRR (Liu et al., ICCV 2021)."""

import json
from pathlib import Path
from typing import Any

from eigenlens.core.errors import require
from eigenlens.core.files import read_json, write_text
from eigenlens.core.records import Item, Question, Sample, Split, Task
from eigenlens.datamodules.base import RetrievalData
from eigenlens.datamodules.benchmarks.layouts import first_existing, locate, official_format
from eigenlens.datamodules.noise import TRIPLET
from eigenlens.evaluation import Ranking

_METRICS = ("recall", "recall_subset")


class CIRR(RetrievalData):
    """The official layout. Test answers are withheld, so ``predict`` writes the server's two files."""

    parts = TRIPLET
    source = (
        "CIRR needs captions/cap.rc2.*.json, image_splits/split.rc2.*.json and img_raw/. "
        "Get them from https://github.com/Cuberick-Orion/CIRR"
    )

    def _find(self, relative: str) -> Path | None:
        return first_existing(self.root / folder / relative for folder in ("", "cirr", "captions"))

    def _read(self, split: str) -> tuple[Path, Any, dict[str, str]] | None:
        """The caption file, its entries, and the path of each image name."""
        captions = self._find(f"captions/cap.rc2.{split}.json")
        if captions is None:
            return None
        listing = self._find(f"image_splits/split.rc2.{split}.json")
        require(listing, self.missing(f"There is no image_splits/split.rc2.{split}.json"))
        assert listing is not None
        folders = [self.root / "img_raw", self.root, self.root / "cirr" / "img_raw"]
        images = {}
        with official_format(listing):
            for name, listed in read_json(listing).items():
                path = Path(listed)
                forms = path, Path(path.parts[0], path.name)  # train/ comes with or without numbered folders
                images[name] = locate([folder / form for folder in folders for form in forms])
        return captions, read_json(captions), images

    def read_train(self) -> list[Sample]:
        read = self._read("train")
        require(read, self.missing("There is no captions/cap.rc2.train.json"))
        assert read is not None
        path, entries, images = read
        with official_format(path):
            return [
                Sample(
                    Item(images[e["reference"]], e["caption"]), Item(images[e["target_hard"]]), e["pairid"]
                )
                for e in entries
            ]

    def read_split(self, name: str) -> Split | None:
        read = self._read("test1" if name == "test" else name)
        if read is None:
            return None
        path, entries, images = read
        questions, subsets = [], []
        with official_format(path):
            for entry in entries:
                reference = images[entry["reference"]]
                answers = (Item(images[entry["target_hard"]]),) if "target_hard" in entry else ()
                query = Item(reference, entry["caption"])
                questions.append(Question(query, answers, Item(reference), name=str(entry["pairid"])))
                members = tuple(Item(images[member]) for member in entry["img_set"]["members"])
                subsets.append(questions[-1]._replace(candidates=members))
        gallery = [Item(image) for image in images.values()]
        tasks = [Task(questions, gallery, (1, 5, 10, 50)), Task(subsets, gallery, (1, 2, 3), "subset_")]
        return Split(name, tasks, {"reference_removed": True})

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        return recalls | {"avg": (recalls["recall@5"] + recalls["subset_recall@1"]) / 2}

    def prediction_files(self, split: Split, folder: Path) -> list[Path]:
        return [folder / f"cirr_{'test1' if split.name == 'test' else split.name}_{x}.json" for x in _METRICS]

    def write_predictions(self, ranking: Ranking, files: list[Path]) -> None:
        for metric, task, path in zip(_METRICS, ranking.split.tasks, files, strict=True):
            require(not task.lost, f"A submission must answer every query, but {task.lost} lack their image.")
            submission: dict[str, Any] = {"version": "rc2", "metric": metric}
            for question, found in zip(task.questions, ranking.top(task, max(task.ks)), strict=True):
                require(found, f"The model's scores for pair {question.name} are not finite.")
                submission[question.name] = [Path(str(item.image)).stem for item, _ in found]
            write_text(path, json.dumps(submission, separators=(",", ":")))  # the server takes 5 MB
