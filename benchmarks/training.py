"""Our side of a training race: the real ``fit``, timed from after loading the weights to its last step."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Callback
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.measuring import Measured, new_folder, now
from eigenlens.core.records import Sample
from eigenlens.losses import Loss, Step
from eigenlens.workflows import Job


class PlainLoss(Loss):
    """Cross-entropy as the peers compute it, with repeated targets as negatives."""

    def __init__(self, symmetric: bool = False) -> None:
        super().__init__()
        self.symmetric = symmetric

    def forward(self, step: Step) -> Tensor:
        return plain_loss(step.scores / step.temperature, self.symmetric)


def plain_loss(logits: Tensor, symmetric: bool = False) -> Tensor:
    own = torch.arange(len(logits), device=logits.device)
    return (
        (cross_entropy(logits, own) + cross_entropy(logits.T, own)) / 2
        if symmetric
        else cross_entropy(logits, own)
    )


def plain_loss_flags(symmetric: bool = False) -> list[str]:
    loss = {"class_path": "benchmarks.training.PlainLoss", "init_args": {"symmetric": symmetric}}
    return [
        "--model.losses",
        json.dumps({"plain": loss}),
        "--model.weighers",
        "{}",
        "--model.recipe.average",
        "0",
    ]


class Trace(NamedTuple):
    """What a peer needs to repeat a run."""

    batches: list[list[Sample]]
    losses: list[float]
    step_seconds: float
    """The median."""


def median_step(ends: Sequence[float]) -> float:
    return float(np.median(np.diff(ends)))


class _Stopwatch(Callback):
    def __init__(self) -> None:
        self.times: list[float] = []
        self.steps: list[tuple[Tensor, Tensor]] = []

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        self.times = self.times or [now()]

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, index: int) -> None:
        self.times.append(now())
        self.steps.append((batch.ids, outputs["loss"]))


def fit(scratch: Path, experiment: str, flags: Sequence[object]) -> Measured:
    """Filling the cache counts. As on the peers' side, there are no diagnostics and no checkpoints."""
    arguments = ["fit", "--config", f"experiments/{experiment}.yaml", "--trainer.devices", 1]
    arguments += ["--choose", "false", "--trainer.limit_val_batches", 0, "--trainer.limit_test_batches", 0]
    arguments += ["--trainer.callbacks", "[]", "--trainer.enable_checkpointing", "false"]
    arguments += ["--trainer.enable_progress_bar", "false", "--trainer.default_root_dir", new_folder(scratch)]
    job, watch = Job.from_arguments([str(argument) for argument in (*arguments, *flags)]), _Stopwatch()
    job.build()
    job.trainer.callbacks.append(watch)  # type: ignore[attr-defined]
    job.trainer.fit(job.module, job.data)
    batches = [job.data.samples.take(ids.cpu().numpy()) for ids, _ in watch.steps]
    step = median_step(watch.times[1:] if len(batches) > 1 else watch.times)
    return Measured(
        watch.times[-1] - watch.times[0], result=Trace(batches, [float(x) for _, x in watch.steps], step)
    )
