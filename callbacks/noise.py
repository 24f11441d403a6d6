"""How well the training signals tell corrupted samples from sound ones."""

from typing import Any

import numpy as np
import torch
from lightning import LightningModule, Trainer

from eigenlens.callbacks.base import RunCallback, log_now
from eigenlens.evaluation.detection import auc
from eigenlens.reports import figures


class NoiseDiagnostics(RunCallback):
    """Logs ``noise/auc_<signal>`` each epoch, and draws ``figures/noise.png``: R against w, and the AUCs.

    It keeps each signal's value at every sample's latest visit. The AUCs need injected noise.
    """

    def __init__(self) -> None:
        self.signals: dict[str, torch.Tensor] = {}

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        step = outputs["step"]
        signals = {"potential": step.potential, "reliability": step.reliability, **step.signals}
        signals |= {"score": step.scores.diagonal(), "log_probability": step.log_probs.diagonal()}
        for name, values in signals.items():
            if name not in self.signals:
                self.signals[name] = torch.full((len(self.data.samples),), torch.nan)
            self.signals[name] = self.signals[name].to(values.device)
            self.signals[name][step.ids] = values.detach().float()

    def _seen(self) -> tuple[dict[str, np.ndarray], np.ndarray, dict[str, float]]:
        """The visited samples' signals, whether each is corrupted, and the AUCs."""
        seen = self.signals["score"].isfinite().cpu().numpy()
        signals = {name: values.cpu().numpy()[seen] for name, values in self.signals.items()}
        noisy = np.asarray(self.data.injected != "")[seen]
        mixed = noisy.any() and not noisy.all()
        return signals, noisy, {name: auc(-values, noisy) for name, values in signals.items() if mixed}

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.signals:
            log_now(module, {f"noise/auc_{name}": value for name, value in self._seen()[2].items()})

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero and self.signals:
            signals, noisy, aucs = self._seen()
            self.publish(
                trainer, "noise", figures.noise(signals["potential"], signals["reliability"], noisy, aucs)
            )

    def state_dict(self) -> dict[str, Any]:
        return {"signals": self.signals}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.signals = state_dict["signals"]
