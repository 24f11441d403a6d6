"""What every DataModule shares: checks, noise, the cache and the loaders."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import torch
from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, Dataset

from eigenlens.core.batches import Consumer, TrainBatch
from eigenlens.core.errors import require
from eigenlens.core.files import digest
from eigenlens.core.images import unreadable_images
from eigenlens.core.records import Item, Sample, Split
from eigenlens.datamodules import checks
from eigenlens.datamodules.loading import Augment, EvalBatches, Numbers, Process, TrainBatches
from eigenlens.datamodules.noise import Part, inject
from eigenlens.datamodules.predictions import Ranking, write_top_results


class RetrievalData(LightningDataModule):
    """A dataset only has to parse its files: see :meth:`read_train` and :meth:`read_split`.

    Args:
        root: The dataset's folder. It may be read-only.
        batch_size: Training rows per step, over all devices together.
        noise_ratio: The share of training rows to corrupt, from 0 to 1.
        noise_seed: Decides which rows are corrupted, and how.
        skip_unreadable: Carry on without images that are missing or broken, and record that.
        cache: Keep the output of frozen networks on disk. It changes no result.
        num_workers: Processes that load training batches. By default, some if a GPU would wait for them.
    """

    parts: Mapping[str, Part]
    """What noise corrupts, by the name that reports use."""
    source: str = ""
    """Where to get the dataset, for when it is missing."""
    augment: Augment | None = None
    """Varies a training sample each time it is drawn."""
    together = 1
    """How many neighbouring rows of a batch come from one subset."""

    def __init__(
        self,
        root: str,
        batch_size: int = 128,
        noise_ratio: float = 0.0,
        noise_seed: int = 0,
        skip_unreadable: bool = False,
        cache: bool = True,
        num_workers: int | None = None,
    ) -> None:
        super().__init__()
        require(0 <= noise_ratio <= 1, f"noise_ratio is a share from 0 to 1 (20% is 0.2), not {noise_ratio}.")
        require(batch_size >= 1, f"batch_size must be 1 or more, not {batch_size}.")
        require(noise_seed >= 0, f"noise_seed must be 0 or more, not {noise_seed}.")
        self.root = Path(root).expanduser().resolve()
        self.batch_size, self.noise_ratio, self.noise_seed = batch_size, noise_ratio, noise_seed
        self.skip_unreadable, self.cache, self.num_workers = skip_unreadable, cache, num_workers
        self.samples: list[Sample] = []
        """The training set, after noise."""
        self.injected: list[str] = []
        """Which part of each sample the noise changed. For diagnostics only."""
        self.splits: dict[str, Split] = {}
        self.skipped_images: set[str] = set()
        self.skipped_rows = 0
        self._parsed: dict[str, Split | None] = {}
        self._split_digests: dict[str, str] = {}
        self._batches_done = 0

    def read_train(self) -> list[Sample]:
        raise NotImplementedError

    def read_split(self, name: str) -> Split | None:
        """The ``val`` or ``test`` split, or None if the folder has none."""
        raise NotImplementedError

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        """The benchmark's metrics, from the recalls of a split's tasks."""
        return recalls

    def variants(self, query: Item) -> Iterable[Item]:
        """Every form that ``augment`` can give a query, as far as they can be cached."""
        return (query,)

    def write_predictions(self, split: Split, top: Ranking, folder: Path) -> list[Path]:
        """Write what ``predict`` produces. ``top(task, count)`` gives each question's best items."""
        return [write_top_results(split, top, self.root, folder)]

    def missing(self, what: str) -> str:
        """The message for a dataset that is not where it should be."""
        return (
            f"{what} in {self.root}.\n{self.source}\nPoint --data.root at the dataset, or try the "
            "built-in one: eigenlens fit --config experiments/scenes_rankvr.yaml"
        )

    def _split(self, name: str) -> Split | None:
        if name not in self._parsed:
            self._parsed[name] = self.read_split(name)
        return self._parsed[name]

    def held_out(self) -> str | None:
        """The split that ``fit`` ends with and ``test`` scores: test if it has answers, else val."""
        return next((name for name in ("test", "val") if (s := self._split(name)) and s.has_answers), None)

    def _names_for(self, stage: str) -> list[str]:
        if stage == "audit":
            return []
        val = self._split("val") if stage in ("fit", "validate") else None
        answered_val = "val" if val and val.has_answers else None
        if stage == "fit":
            return [name for name in dict.fromkeys((answered_val, self.held_out())) if name]
        if stage == "predict":
            name = next((name for name in ("test", "val") if self._split(name)), None)
        else:
            name = answered_val if stage == "validate" else self.held_out()
        require(name, self.missing(f"There is no split to {stage} on"))
        return [str(name)]

    def setup(self, stage: str) -> None:
        """Parse and check everything that ``stage`` will need. ``audit`` needs the training set alone."""
        require(self.root.is_dir(), self.missing("There is no dataset"))
        clean: list[Sample] = []
        if stage in ("fit", "audit") and not self.samples:
            require(clean := self.read_train(), self.missing("There are no training rows"))
        splits = [
            cast(Split, self._split(name)) for name in self._names_for(stage) if name not in self.splits
        ]
        where = {file: split.name for split in splits for item in split.items() for file in item.files()}
        where |= {f: f"train row {s.row}" for s in clean for item in s.items() for f in item.files()}
        unreadable = unreadable_images(where) if where else {}
        if not self.skip_unreadable:
            checks.refuse_unreadable(unreadable, len(where), where)
        self.skipped_images |= set(unreadable)
        for split in splits:
            self.splits[split.name] = split = checks.without_unreadable(split, unreadable)
            self._split_digests[split.name] = checks.split_digest(split, self.root)
        if clean:
            kept = [s for s in clean if all(checks.is_readable(item, unreadable) for item in s.items())]
            require(kept, f"Every training row in {self.root} names an image that cannot be read.")
            self.skipped_rows = len(clean) - len(kept)
            self.samples, self.injected = self.add_noise(kept)

    def add_noise(self, samples: list[Sample]) -> tuple[list[Sample], list[str]]:
        return inject(samples, self.parts, self.noise_ratio, self.noise_seed)

    def digest(self) -> str:
        """A hash of the records and of their files' sizes. It survives moving the dataset."""
        train = checks.content_digest((sample.items() for sample in self.samples), self.root)
        return digest(train, list(self._split_digests.values()))

    def protocol(self) -> dict[str, object]:
        """What makes figures on this data incomparable with others."""
        protocol: dict[str, object] = {"dataset": type(self).__name__}
        if self.samples:
            protocol |= {"train_rows": len(self.samples), "noise_ratio": self.noise_ratio}
            protocol |= {"noise_seed": self.noise_seed, "skipped_train_rows": self.skipped_rows}
        protocol["skipped_images"] = len(self.skipped_images)
        for name, split in self.splits.items():
            sizes = {
                f"{task.prefix}{key}": size
                for task in split.tasks
                for key, size in (
                    ("queries", len(task.questions) + task.lost),
                    ("gallery", len(task.gallery)),
                )
            }
            protocol[name] = split.protocol | sizes | {"content": self._split_digests[name]}
        return protocol

    @property
    def _trainer(self) -> Trainer:
        assert self.trainer is not None
        return self.trainer

    @property
    def current_split(self) -> Split:
        """The split that the Trainer is evaluating."""
        stage = str(self._trainer.state.fn.value)  # type: ignore[union-attr]
        return self.splits["val" if stage == "fit" else self._names_for(stage)[0]]

    def _fill_cache(self, queries: Sequence[Item], targets: Sequence[Item]) -> Consumer:
        model = cast(Consumer, self._trainer.lightning_module)
        if self.cache:
            model.fill_cache("target", targets)
            model.fill_cache("query", queries)
        return model

    def _loader(self, batches: Dataset[Any], numbers: Numbers) -> DataLoader[Any]:
        on_gpu = self._trainer.strategy.root_device.type == "cuda"
        spare = min(8, (os.cpu_count() or 1) // self._trainer.num_devices - 1) if on_gpu else 0
        workers = max(0, spare) if self.num_workers is None else self.num_workers
        return DataLoader(
            batches,
            batch_size=None,
            sampler=numbers,
            collate_fn=_unchanged,
            num_workers=workers,
            pin_memory=on_gpu,
            persistent_workers=workers > 0,
        )

    @property
    def _process(self) -> Process:
        return Process(self._trainer.global_rank, self._trainer.world_size)

    def train_dataloader(self) -> DataLoader[Any]:
        queries = [variant for sample in self.samples for variant in self.variants(sample.query)]
        model = self._fill_cache(queries, [item for sample in self.samples for item in sample.items()[1:]])
        seed = int(os.environ.get("PL_GLOBAL_SEED", 0))  # set by `seed_everything`
        batches = TrainBatches(
            self.samples, self.batch_size, seed, self.augment, model, self._process, self.together
        )
        return self._loader(batches, Numbers(batches.per_epoch, start=lambda: self._batches_done))

    def _eval_dataloader(self) -> DataLoader[Any]:
        model = self._fill_cache(*self.current_split.distinct)
        batches = EvalBatches(self.current_split, self.batch_size, model, self._process)
        return self._loader(batches, Numbers(len(batches)))

    def val_dataloader(self) -> Any:
        return self._eval_dataloader() if "val" in self.splits else []

    def test_dataloader(self) -> DataLoader[Any]:
        return self._eval_dataloader()

    def predict_dataloader(self) -> DataLoader[Any]:
        return self._eval_dataloader()

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch, TrainBatch):
            self._batches_done = batch.number + 1
        return (
            batch if device.type == "cpu" else super().transfer_batch_to_device(batch, device, dataloader_idx)
        )

    def state_dict(self) -> dict[str, Any]:
        return {"batches_done": self._batches_done}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._batches_done = state_dict["batches_done"]


def _unchanged(batch: Any) -> Any:
    return batch
