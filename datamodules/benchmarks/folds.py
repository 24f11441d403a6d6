"""COCO's 1K protocol: the test split in folds of a thousand images."""

from statistics import mean
from typing import Any

from eigenlens.core.errors import require
from eigenlens.core.records import Sample, Task
from eigenlens.datamodules.pairs import PairData, both_ways, rsum

FOLD = 1000


class FoldedPairData(PairData):
    """Also reports ``1k_…``, the mean over folds of the test split in file order.

    Args:
        folds: The number of folds, 5 for COCO; 0 for none.
    """

    def __init__(self, folds: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.folds = folds

    def tasks(self, split: str, pairs: list[Sample]) -> list[Task]:
        tasks = both_ways(pairs)
        if split == "test" and self.folds:
            fold_of = {image: place // FOLD for place, image in enumerate(tasks[0].gallery)}
            require(
                len(fold_of) == self.folds * FOLD,
                f"{self.folds} folds need {self.folds * FOLD:,} test images, but {self.root} has "
                f"{len(fold_of):,}. Pass --data.folds 0.",
            )
            for fold in range(self.folds):
                tasks += both_ways([pair for pair in pairs if fold_of[pair.target] == fold], f"fold{fold}_")
        return tasks

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        whole = {name: value for name, value in recalls.items() if not name.startswith("fold")}
        metrics = super().summarise(whole)
        if len(recalls) > len(whole):
            metrics |= {
                f"1k_{x}": mean(recalls[f"fold{fold}_{x}"] for fold in range(self.folds)) for x in whole
            }
            metrics["1k_rsum"] = rsum(metrics, "1k_")
        return metrics
