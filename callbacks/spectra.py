"""The effective rank while training, and the spectra of clean and noisy batches."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning import LightningModule, Trainer

from eigenlens.callbacks.base import RunCallback, log_now
from eigenlens.losses import Spectrum
from eigenlens.reports import figures
from eigenlens.reports.spreadsheets import write_csv


class Spectra(RunCallback):
    """Logs ``train/erank``, and writes ``spectra.csv`` and ``figures/spectra.png``.

    After each epoch it embeds the same two batches: one of untouched training samples and, where noise
    was injected, an equally large one of corrupted samples.
    """

    def __init__(self) -> None:
        self.history: dict[tuple[int, str], tuple[torch.Tensor, float]] = {}

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        if trainer.global_step % max(1, trainer.log_every_n_steps) == 0:  # type: ignore[attr-defined]
            with torch.no_grad():
                log_now(module, {"train/erank": outputs["step"].spectrum.effective_rank()})

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        data = self.data
        order = np.random.default_rng(0).permutation(len(data.samples))
        noisy = np.asarray(data.injected != "")[order]
        groups = {name: ids for name, ids in (("clean", order[~noisy]), ("noisy", order[noisy])) if len(ids)}
        size = min(data.batch_size, *map(len, groups.values()))
        for name, ids in groups.items():
            samples = data.samples.take(ids[:size])
            queries = self.retriever.embed("query", [sample.query for sample in samples])
            targets = self.retriever.embed("target", [sample.target for sample in samples])
            spectrum = Spectrum(torch.cat([queries.vectors, targets.vectors]))
            erank = float(spectrum.effective_rank())
            self.history[trainer.current_epoch + 1, name] = spectrum.values.flip(0).cpu(), erank
            log_now(module, {f"spectra/{name}_erank": erank})

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero and self.history:
            table = pd.DataFrame(
                [
                    (epoch, batch, index, value, erank)
                    for (epoch, batch), (values, erank) in self.history.items()
                    for index, value in enumerate(values.tolist(), 1)
                ],
                columns=["epoch", "batch", "index", "singular_value", "erank"],
            )
            write_csv(table, self.folder / "spectra.csv")
            self.publish(trainer, "spectra", figures.spectra(table))

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
