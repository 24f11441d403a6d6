"""The training step that all modules share: embed, perturb, score, weigh rows, losses."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule
from torch import Tensor

from eigenlens.callbacks import EMA
from eigenlens.callbacks.base import log_now
from eigenlens.core.errors import InputError, cause_of, require
from eigenlens.core.files import File
from eigenlens.core.hardware import DTYPES
from eigenlens.core.processes import Process
from eigenlens.core.records import Item, Side
from eigenlens.core.samples import Samples
from eigenlens.datamodules.loading.batches import Collation, TrainBatch
from eigenlens.datamodules.loading.loaders import EvalBatch
from eigenlens.datamodules.noise import Part
from eigenlens.evaluation import Ranking, Result, embed_split
from eigenlens.lightning_modules.embedding import BatchEmbedder, seed
from eigenlens.lightning_modules.guards import TermGuard
from eigenlens.lightning_modules.judging import WRONG, Judging
from eigenlens.lightning_modules.recipe import Recipe
from eigenlens.lightning_modules.wiring import Wiring
from eigenlens.losses import Context, Loss, Objective, Perturbation, Step, Weigher
from eigenlens.models import Retriever
from eigenlens.storage.checkpoints import saved_model, stamp

DECOY = "score_with_other_"


class RetrievalModule(LightningModule):
    """Trains any retriever with any plugins. A paper's module chooses the retriever and the objective.

    Args:
        retriever: The model.
        losses: The terms of the objective, by name. Null is the module's own objective.
        weighers: The judges of each row's reliability, by name. Null is those of the module's own objective
            if ``losses`` is null too, and otherwise none.
        perturbations: What changes the embeddings before they are scored, by name. Null is as above.
        temperature: τ, by which the losses divide the scores. Null is the backbone's own.
        learn_temperature: Train τ too, from that start.
        recipe: The optimisation settings.

    Example:
        >>> module = RetrievalModule(DualEncoder(OpenClip(), hidden=512), {"sigmoid": Sigmoid()})
        >>> Trainer(max_epochs=3).fit(module, Pairs("listings.csv"))
        >>> module.save("my-model")
    """

    def __init__(
        self,
        retriever: Retriever,
        losses: dict[str, Loss] | None = None,
        weighers: dict[str, Weigher] | None = None,
        perturbations: dict[str, Perturbation] | None = None,
        temperature: float | None = None,
        learn_temperature: bool = False,
        recipe: Recipe | None = None,
    ) -> None:
        super().__init__()
        self.retriever, self.recipe = retriever, recipe or Recipe()
        retriever.temperature = retriever.temperature if temperature is None else temperature
        retriever.chunk_size = self.recipe.chunk_size or retriever.chunk_size
        if losses is None:
            losses = self.default_losses()
            weighers = self.default_weighers() if weighers is None else weighers
            perturbations = self.default_perturbations() if perturbations is None else perturbations
        self.objective = Objective(losses, weighers, perturbations, retriever.temperature, learn_temperature)
        self.results: dict[str, Result] = {}
        """The latest evaluation of each split."""
        self.validated_at: int | None = None
        self.strict_loading = False  # checkpoints leave the frozen weights out
        self._guard, self._built_for, self._steps = TermGuard(), "", 0.0
        self._judging: Judging | None = None

    def default_losses(self) -> dict[str, Loss]:
        return {}

    def default_weighers(self) -> dict[str, Weigher]:
        return {}

    def default_perturbations(self) -> dict[str, Perturbation]:
        return {}

    def training_step(self, batch: TrainBatch) -> dict[str, Any]:
        embed = BatchEmbedder(self.retriever, self._process, batch.seed, bool(self.recipe.chunk_size))
        queries, targets = embed("query", batch.queries), embed("target", batch.targets)
        with torch.no_grad():
            decoys = {part: embed("query", rows) for part, rows in batch.decoys.items()}
        seed(batch.seed, self.device)  # from here on, every process computes the same
        with torch.autocast(self.device.type, enabled=False):
            queries, targets = (
                replace(x, vectors=self.objective.perturb(x.vectors)) for x in (queries, targets)
            )
            scores = self.retriever.train_scores(queries, targets, batch.positive, self._process)
            extras = {f"query_{name}": tensor for name, tensor in queries.extras.items()}
            extras |= {f"target_{name}": tensor for name, tensor in targets.extras.items()}
            extras |= {} if batch.siblings is None else {"siblings": batch.siblings}
            extras |= {WRONG: self._judging(batch.ids)} if self._judging else {}
            with torch.no_grad():
                extras |= {DECOY + part: self.retriever.own_scores(x, targets) for part, x in decoys.items()}
            temperature = self.objective.temperature
            step = Step(
                queries.vectors, targets.vectors, scores, temperature, batch.positive, batch.ids, extras
            )
            step.shared = self._process.shared
            total, terms = self.objective(step)
        self._record(total, terms)
        return {"loss": total, "step": step}

    def _record(self, total: Tensor, terms: dict[str, Tensor]) -> None:
        self._guard.watch(terms)
        every = max(1, self.trainer.log_every_n_steps)  # type: ignore[attr-defined]
        if (
            self.global_step + 1
        ) % every == 0 or 0 < self._steps < 10 * every:  # a short run needs a curve too
            self._guard.require_finite(self.global_step)
            values: dict[str, Any] = {"loss": total, **terms}
            if isinstance(temperature := self.objective.temperature, Tensor):
                values["temperature"] = temperature
            log_now(self, {f"train/{name}": x.detach() for name, x in values.items()}, self.global_step + 1)

    def validation_step(self, batch: EvalBatch) -> dict[str, Any]:
        self.validated_at = self.global_step
        return self.test_step(batch)

    def test_step(self, batch: EvalBatch) -> dict[str, Any]:
        if trial := self.trainer.sanity_checking or self.trainer.fast_dev_run:  # type: ignore[attr-defined]
            batch = replace(batch, split=batch.split.head(4))
        result = (ranking := self.predict_step(batch)).result()
        if not trial:
            self.results[result.split] = result
            log_now(self, result.metrics)
        return {"ranking": ranking, "result": result}

    def predict_step(self, batch: EvalBatch) -> Ranking:
        return embed_split(self.retriever, batch.split, batch.batch_size, batch.cache, self._process)

    @property
    def _process(self) -> Process:
        return Process(self.global_rank, self.trainer.world_size)

    def configure_callbacks(self) -> list[Callback]:
        return [Wiring(self.prepare), *([EMA(self.recipe.average)] if self.recipe.average else [])]

    def prepare(self, samples: Samples, parts: Mapping[str, Part], cache: bool) -> Collation:
        """Get ready to train on ``samples``, whose ``parts`` may be wrong, and say how to make batches."""
        self.setup("fit")
        device = self.trainer.strategy.root_device
        if self._built_for != (content := samples.digest()):  # a second `fit` keeps the plugins' state
            seed(torch.initial_seed() + 1, self.device)  # DDP has reset the generator; one process has not
            offers = {*self.retriever.offers(), "siblings", WRONG}
            offers |= {DECOY + part for part in self.retriever.towers("query")}
            self.objective.build(Context(self.retriever.width, samples), offers)
            trial = bool(self.trainer.fast_dev_run)  # type: ignore[attr-defined]
            self.retriever.to(device).calibrate(partial(self._sample, samples, cache and not trial))
            if WRONG in self.objective.needs():
                self._judging = Judging(self.retriever, samples, parts, cache, trial)
            self._built_for = content
        needs = self.objective.needs()
        self.to(device).train()  # pretrained parts arrive in evaluation mode
        return Collation(
            self.retriever.collator("query"),
            self.retriever.collator("target"),
            self.retriever.chunk_size,
            decoys=sorted(need.removeprefix(DECOY) for need in needs if need.startswith(DECOY)),
            siblings="siblings" in needs,
            process=self._process,
            gpus=self.trainer.num_devices * (device.type == "cuda"),
        )

    def _sample(self, samples: Samples, cache: bool, side: Side) -> list[Item]:
        items = samples.items(
            side, np.random.default_rng(0).choice(len(samples), min(1024, len(samples)), False)
        )
        if cache:
            self.retriever.fill_cache(side, items.copy)
        return items

    def setup(self, stage: str) -> None:
        precision = self.trainer.precision
        require(
            precision in DTYPES,
            f"The Trainer's precision must be one of {', '.join(DTYPES)}, not {precision}.",
        )
        self.retriever.use_precision(DTYPES[precision])

    def configure_optimizers(self) -> Any:
        require(
            self.retriever.trained_parameters(),
            "Every weight of the model is frozen, so there is nothing to train. "
            "Set model.hidden or the backbone's image_blocks, or use `test` instead.",
        )
        try:
            self.trainer.fit_loop.setup_data()  # for the length of an epoch
        except ValueError as error:  # such as a `val_check_interval` beyond it
            raise InputError(cause_of(error)) from error
        self._steps = self.trainer.estimated_stepping_batches
        # A fused step may unscale gradients itself, so in mixed precision Lightning refuses to clip them.
        fused = not (self.trainer.precision.endswith("mixed") and self.trainer.gradient_clip_val)
        optimizer = self.recipe.optimizer([self.retriever, self.objective], fused)
        per_epoch = self.trainer.num_training_batches / self.trainer.accumulate_grad_batches
        scheduler = self.recipe.scheduler(optimizer, self._steps, per_epoch)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_epoch_start(self) -> None:
        for plugin in self.objective.plugins():
            plugin.start_epoch(self.current_epoch)

    def on_fit_end(self) -> None:
        self._guard.require_finite(self.global_step)
        self.retriever.temperature = self._temperature()

    def _temperature(self) -> float:
        with torch.no_grad():
            return float(self.objective.temperature)

    def save(self, folder: File, overwrite: bool = False) -> None:
        """Write the retriever to a folder that ``eigenlens.load`` and ``Index.build`` open."""
        self.retriever.save(folder, overwrite)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._guard.require_finite(self.global_step)
        saved = self.retriever.saved()._replace(temperature=self._temperature())
        frozen = {f"retriever.{name}" for name in self.retriever.state_dict() if name not in saved.state}
        checkpoint["state_dict"] = {
            name: x for name, x in checkpoint["state_dict"].items() if name not in frozen
        }
        finished = self.trainer.should_stop or not 0 <= self.global_step < self._steps < torch.inf
        checkpoint["eigenlens"] = stamp(
            saved, None if finished else f"step {self.global_step} of {self._steps}"
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        require(
            "model" in checkpoint.get("eigenlens", {}),
            "This checkpoint is of an earlier format, or not eigenlens's. Open it with eigenlens.load.",
        )
        saved_model(checkpoint).require_fit(self.retriever.frozen_digest(), self.retriever.trained_state())
        for state in checkpoint.get("lr_schedulers", ()):  # the run may be longer now
            for key in ("total_steps", "_schedule_phases"):
                state.pop(key, None)
