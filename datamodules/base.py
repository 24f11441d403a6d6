"""What every DataModule shares: checks, noise and the loaders."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from eigenlens.core import pictures
from eigenlens.core.embeddings import to_device
from eigenlens.core.errors import InputError, require
from eigenlens.core.files import digest
from eigenlens.core.pictures import Picture
from eigenlens.core.records import Item, Sample, Side, Split
from eigenlens.core.samples import Samples
from eigenlens.datamodules.loading import checks
from eigenlens.datamodules.loading.batches import Augment, Collation, TrainBatch, TrainBatches
from eigenlens.datamodules.loading.loaders import EvalBatch, evaluation_loader, training_loader
from eigenlens.datamodules.loading.packing import Packed
from eigenlens.datamodules.noise import BACKBONE, Kind, Part, inject
from eigenlens.datamodules.predictions import write_top_results
from eigenlens.evaluation import Ranking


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
        noise_kind: A wrong part comes from a ``random`` row, from a ``look_alike``, or from the next row in a
            block that got a ``shift``.
        noise_backbone: Says what looks alike. It is not the model's, so that all models get the same rows.
        noise_oracle: Drop exactly the corrupted rows, which shows what a perfect detector would reach.
        train_on_val: Train on the val rows too, once the settings are chosen. Val is then not evaluated.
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
        root: str | Path,
        batch_size: int = 128,
        noise_ratio: float = 0.0,
        noise_seed: int = 0,
        skip_unreadable: bool = False,
        cache: bool = True,
        num_workers: int | None = None,
        noise_kind: Kind = "random",
        noise_backbone: str = BACKBONE,
        noise_oracle: bool = False,
        train_on_val: bool = False,
    ) -> None:
        super().__init__()
        require(0 <= noise_ratio <= 1, f"noise_ratio is a share from 0 to 1 (20% is 0.2), not {noise_ratio}.")
        require(batch_size >= 1, f"batch_size must be 1 or more, not {batch_size}.")
        require(noise_seed >= 0, f"noise_seed must be 0 or more, not {noise_seed}.")
        self.root = Path(root).expanduser().resolve()
        self.batch_size, self.noise_ratio, self.noise_seed = batch_size, noise_ratio, noise_seed
        self.noise_kind, self.noise_backbone = noise_kind, noise_backbone
        self.noise_oracle, self.train_on_val = noise_oracle, train_on_val
        self.skip_unreadable, self.cache, self.num_workers = skip_unreadable, cache, num_workers
        self.samples = Samples.of([])
        """The training set, after noise."""
        self.injected = pd.Categorical([])
        """Which part of each sample the noise changed, or an empty text. For diagnostics only."""
        self.splits: dict[str, Split] = {}
        self.collation: Collation | None = None
        """How the model that is being trained wants its batches."""
        self.unreadable: dict[str, str] = {}
        self.skipped_rows = 0
        self.copies: set[str] = set()
        """Pictures that parsing has replaced by an identical one."""
        self.notes: list[str] = []
        """What the user should know about how the files were read."""
        self._pictures: dict[str, Picture] = {}
        self._skipped: set[str] = set()
        self._counts = {"pictures": 0, "copies": 0}
        self._parsed: dict[str, Split | None] = {}
        self._split_digests: dict[str, str] = {}
        self._batches_done = 0

    def read_train(self) -> Iterable[Sample]:
        raise NotImplementedError

    def read_train_and_val(self) -> Iterable[Sample]:
        raise InputError(f"{type(self).__name__} cannot train on its val split. Leave out train_on_val.")

    def read_split(self, name: str) -> Split | None:
        """The ``val`` or ``test`` split, or None if the folder has none."""
        raise NotImplementedError

    def summarise(self, recalls: dict[str, float]) -> dict[str, float]:
        """The benchmark's metrics, from the recalls of a split's tasks."""
        return recalls

    def variants(self, query: Item) -> Iterable[Item]:
        """Every form that ``augment`` can give a query, as far as they can be cached."""
        return (query,)

    def add_noise(self, samples: Samples) -> tuple[Samples, pd.Categorical]:
        parts = self.noisy_parts(samples)
        return inject(samples, parts, self.noise_ratio, self.noise_seed, self.noise_kind, self.noise_backbone)

    def noisy_parts(self, samples: Samples) -> Mapping[str, Part]:
        return self.parts

    def write_predictions(self, ranking: Ranking, files: list[Path]) -> None:
        """Write what ``predict`` produces."""
        write_top_results(ranking, self.root, files[0])

    def prediction_files(self, split: Split, folder: Path) -> list[Path]:
        """Where :meth:`write_predictions` writes."""
        return [folder / f"predictions_{split.name}.jsonl"]

    def location(self, run: Path) -> dict[str, Any]:
        """The arguments with which the run in that folder finds this data again, from anywhere."""
        return {"root": str(self.root)}

    def write_files(self, run: Path) -> None:
        """Write whatever a run should keep of this data."""

    def missing(self, what: str) -> str:
        """The message for a dataset that is not where it should be."""
        return (
            f"{what} in {self.root}.\n{self.source}\nPoint --data.root at the dataset, or try the "
            "built-in one: eigenlens fit --config experiments/scenes_rankvr.yaml"
        )

    def examine(self, addresses: Iterable[str]) -> Mapping[str, Picture]:
        """Check and identify pictures. Returns all the sound ones so far; the others join ``unreadable``."""
        new = [
            at for at in dict.fromkeys(addresses) if at not in self._pictures and at not in self.unreadable
        ]
        sound, faults = pictures.examine(new)
        self._pictures |= sound
        self.unreadable |= faults
        return self._pictures

    def _split(self, name: str) -> Split | None:
        if name not in self._parsed:
            self._parsed[name] = None if name == "val" and self.train_on_val else self.read_split(name)
        return self._parsed[name]

    def held_out(self) -> str | None:
        """The split that ``fit`` ends with and ``test`` scores: test if it has answers, else val."""
        return next((name for name in ("test", "val") if (s := self._split(name)) and s.has_answers), None)

    def split_names(self, stage: str) -> list[str]:
        """The splits that a stage evaluates."""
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
        clean = None
        if stage in ("fit", "audit") and not self.samples:
            rows = self.read_train_and_val() if self.train_on_val else self.read_train()
            require(clean := Samples.of(rows), self.missing("There are no training rows"))
        splits = [
            cast(Split, self._split(name)) for name in self.split_names(stage) if name not in self.splits
        ]
        if clean or splits:
            self._check(clean, splits)
        if stage == "fit":
            checks.require_negatives(self.samples, self.batch_size)

    def _check(self, clean: Samples | None, splits: list[Split]) -> None:
        used = dict.fromkeys(clean.addresses() if clean else ())
        used |= dict.fromkeys(file for split in splits for item in split.items() for file in item.files())
        sound = self.examine(used := used | dict.fromkeys(self.copies))
        faults = {address: cause for address, cause in self.unreadable.items() if address in used}
        if faults and not self.skip_unreadable:
            checks.refuse_unreadable(faults, len(used), clean, splits)
        identities = {sound[address].identity for address in used if address in sound}
        self._counts["pictures"] += len(identities)
        self._counts["copies"] += len(used) - len(faults) - len(identities)
        for split in splits:
            self.splits[split.name] = split = replace(checks.readable(split, sound), summarise=self.summarise)
            self._split_digests[split.name] = checks.split_digest(split)
        if clean:
            lost = clean.uses(np.flatnonzero([address in faults for address in clean.addresses()]))
            require(not lost.all(), f"Every training row in {self.root} names an image that cannot be read.")
            self.skipped_rows = int(lost.sum())
            self.samples, self.injected = self.add_noise(clean.with_pictures(sound).where(~lost))
            if self.noise_oracle:
                sound_rows = np.asarray(self.injected == "")
                self.samples, self.injected = self.samples.where(sound_rows), self.injected[sound_rows]
        self._skipped |= set(faults)
        self._pictures, self.copies = {}, set()

    def digest(self) -> str:
        """A hash of the records and of their pictures' bytes. It survives moving the dataset."""
        return digest(self.samples.digest(), list(self._split_digests.values()))

    def protocol(self) -> dict[str, Any]:
        """What makes figures on this data incomparable with others."""
        protocol: dict[str, Any] = {"dataset": type(self).__name__}
        if self.samples:
            protocol |= {"train_rows": len(self.samples), "noise_ratio": self.noise_ratio}
            protocol |= {"noise_seed": self.noise_seed, "skipped_train_rows": self.skipped_rows}
            protocol |= {"noise_kind": self.noise_kind} if self.noise_ratio else {}
            protocol |= {name: True for name in ("noise_oracle", "train_on_val") if getattr(self, name)}
            protocol["train_content"] = self.samples.digest()
        protocol |= self._counts | {"skipped_images": len(self._skipped)}
        for name, split in self.splits.items():
            protocol[name] = split.protocol.copy()
            for task in split.tasks:
                protocol[name][f"{task.prefix}queries"] = len(task.questions) + task.lost
                protocol[name][f"{task.prefix}gallery"] = len(task.gallery)
            protocol[name]["content"] = self._split_digests[name]
        return protocol

    def training_items(self, side: Side) -> Iterator[Item]:
        """Everything that training will embed on one side, as far as it can be cached."""
        items = self.samples.distinct(side)
        return (form for item in items for form in self.variants(item)) if side == "query" else items

    def train_dataloader(self) -> DataLoader[Any]:
        require(
            self.collation, "Train on this data with a RetrievalModule, which says how to read its items."
        )
        assert self.collation is not None
        seed = int(os.environ.get("PL_GLOBAL_SEED", 0))  # set by `seed_everything`
        if self.noise_ratio:  # or the first shuffle could be the very permutation that picked the wrong rows
            seed += 2**32
        batches = TrainBatches(
            self.samples, self.batch_size, seed, self.augment, self.collation, self.together
        )
        return training_loader(batches, lambda: self._batches_done, self.num_workers)

    def _evaluation(self, name: str) -> DataLoader[Any]:
        return evaluation_loader(EvalBatch(self.splits[name], self.batch_size, self.cache))

    def val_dataloader(self) -> Any:
        return self._evaluation("val") if "val" in self.splits and self.splits["val"].has_answers else []

    def test_dataloader(self) -> DataLoader[Any]:
        return self._evaluation(self.split_names("test")[0])

    def predict_dataloader(self) -> DataLoader[Any]:
        return self._evaluation(self.split_names("predict")[0])

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch, Packed):
            batch = batch.unpack(device)
        elif isinstance(batch, TrainBatch):
            batch = to_device(batch, device)
        else:
            return batch
        self._batches_done = batch.number + 1
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"batches_done": self._batches_done}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._batches_done = state_dict["batches_done"]
