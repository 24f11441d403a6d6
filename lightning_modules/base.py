"""The training step that all modules share: embed, perturb, score, weigh rows, losses."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, Self

import torch
from torch import Tensor, nn

from eigenlens.core.batches import Rows, Side, TrainBatch
from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import InputError, require
from eigenlens.lightning_modules.distributed import gather_rows
from eigenlens.lightning_modules.recipe import Recipe
from eigenlens.lightning_modules.replay import replayed
from eigenlens.lightning_modules.weights import TrainedWeights
from eigenlens.losses import Context, Loss, Plugin, Step, Weigher
from eigenlens.networks import Backbone

DECOY = "score_with_other_"
_DTYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class RetrievalModule(TrainedWeights):
    """Trains an encoder with any losses and weighers.

    Args:
        backbone: The pretrained model.
        losses: The terms of the objective, by name.
        weighers: The judges of each row's reliability, by name.
        temperature: τ, by which scores are divided in the losses.
        recipe: The optimisation settings.
    """

    def __init__(
        self,
        backbone: Backbone,
        losses: Mapping[str, Loss] | None,
        weighers: Mapping[str, Weigher] | None,
        temperature: float,
        recipe: Recipe | None,
    ) -> None:
        super().__init__(recipe or Recipe())
        require(temperature > 0, f"The temperature must be above 0, not {temperature}.")
        self.backbone, self.temperature = backbone, temperature
        # A term of weight 0 is left out, so that an ablation does not pay for it.
        self.losses: Any = nn.ModuleDict({name: loss for name, loss in (losses or {}).items() if loss.weight})
        self.weighers: Any = nn.ModuleDict(weighers)
        self._non_finite: Tensor | None = None

    @property
    def plugins(self) -> list[Plugin]:
        return [*self.losses.values(), *self.weighers.values()]

    @property
    def decoy_parts(self) -> list[str]:
        needs = {need for plugin in self.plugins for need in plugin.needs}
        return sorted(need.removeprefix(DECOY) for need in needs if need.startswith(DECOY))

    def offers(self) -> set[str]:
        """What plugins may ask of this module."""
        return {"scores_from_vectors", *(DECOY + part for part in self.towers("query"))}

    def train_scores(self, queries: Embeddings, targets: Embeddings, positive: Tensor) -> Tensor:
        """The scores that the losses see."""
        return self.score(queries, targets)

    def setup(self, stage: str) -> None:
        self.backbone.use_precision(_DTYPES.get(self.trainer.precision, torch.float32))
        if stage != "fit":
            return
        require(self.losses, "There is no loss to train with. List one under model.losses.")
        self._seed(torch.initial_seed() + 1)  # DDP has reset the generator, and one process has not
        for plugin in self.plugins:
            lacking = set(plugin.needs) - self.offers()
            require(
                not lacking,
                f"{type(plugin).__name__} needs {', '.join(sorted(lacking))}, which {type(self).__name__} "
                f"does not offer here. It offers: {', '.join(sorted(self.offers()))}.",
            )
            samples = self.trainer.datamodule.samples  # type: ignore[attr-defined]
            plugin.build(Context(self.backbone.width, samples))
        self.train()  # pretrained parts arrive in evaluation mode

    def train(self, mode: bool = True) -> Self:
        """Frozen parts stay in evaluation mode, so that their output is the cached one."""
        super().train(mode)
        if mode:
            _rest_frozen(self)
        return self

    def on_train_epoch_start(self) -> None:
        for plugin in self.plugins:
            plugin.start_epoch(self.current_epoch)

    def training_step(self, batch: TrainBatch) -> dict[str, Any]:
        # Seeding each step makes a resumed run draw what an unbroken one would.
        self._seed(batch.seed + 1 + self.global_rank)
        queries = self._embed_rows("query", batch.queries, batch.seed)
        targets = self._embed_rows("target", batch.targets, batch.seed)
        with torch.no_grad():
            decoys = {
                part: self._embed_rows("query", rows, batch.seed) for part, rows in batch.decoys.items()
            }
        self._seed(batch.seed)  # from here on, every process computes the same
        with self.full_precision():
            queries, targets = self._perturb(queries), self._perturb(targets)
            scores = self.train_scores(queries, targets, batch.positive)
            extras = {f"query_{name}": tensor for name, tensor in queries.extras.items()}
            extras |= {f"target_{name}": tensor for name, tensor in targets.extras.items()}
            with torch.no_grad():
                extras |= {DECOY + part: self.own_scores(decoy, targets) for part, decoy in decoys.items()}
            step = Step(
                queries.vectors, targets.vectors, scores, self.temperature, batch.positive, batch.ids, extras
            )
            self._weigh(step)
            terms = {name: loss(step) for name, loss in self.losses.items()}
            total: Any = sum(self.losses[name].weight * term for name, term in terms.items())
        self._record(terms, total)
        return {"loss": total, "step": step}

    def own_scores(self, queries: Embeddings, targets: Embeddings) -> Tensor:
        """The score of each query with the target in the same row."""
        return self.score(queries, targets).diagonal()

    def _seed(self, seed: int) -> None:
        if self.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # a hundred times faster than seeding every backend
        else:
            torch.manual_seed(seed)

    def _embed_rows(self, side: Side, rows: Rows, seed: int) -> Embeddings:
        towers = self.towers(side)
        chunks = [{name: towers[name].stemmed(feed) for name, feed in chunk.items()} for chunk in rows.chunks]

        def embed(number: int) -> Embeddings:
            self._seed(hash((seed, self.global_rank, side == "query", number)))  # the same dropout twice
            with self.mixed_precision():
                return self.embed(side, chunks[number])

        if self.recipe.chunk_size and torch.is_grad_enabled():
            local = replayed(embed, len(chunks), list(self.trained_parameters().values()))
        else:
            local = Embeddings.cat([self.embed(side, chunk) for chunk in chunks])
        return gather_rows(self, local if rows.inverse is None else local[rows.inverse], rows.total)

    def _perturb(self, embeddings: Embeddings) -> Embeddings:
        vectors = reduce(lambda x, loss: loss.perturb(x), self.losses.values(), embeddings.vectors)
        return replace(embeddings, vectors=vectors)

    @torch.no_grad()
    def _weigh(self, step: Step) -> None:
        with torch.enable_grad():
            _ = step.probs  # computed once, so it must not be first computed without its gradient
        for weigher in self.weighers.values():
            reliability = weigher(step).to(step.scores.dtype)
            step.reliability = step.reliability * reliability
            if weigher.weighs_rows:
                step.weights = step.weights * reliability

    @property
    def logs_this_step(self) -> bool:
        return self.trainer._logger_connector.should_update_logs

    def _record(self, terms: dict[str, Tensor], total: Tensor) -> None:
        # One NaN spoils every term of later steps, so keep the first, on the device.
        bad = ~torch.stack([term.detach().isfinite() for term in terms.values()])
        earlier = self._non_finite
        self._non_finite = bad if earlier is None else earlier.where(earlier.any(), bad)
        if self.logs_this_step:
            self.require_finite()
            self.log("train/loss", total, prog_bar=True)
            self.log_dict({f"train/{name}": term for name, term in terms.items()})

    def require_finite(self) -> None:
        if self._non_finite is not None and self._non_finite.any():
            names = [name for name, bad in zip(self.losses, self._non_finite, strict=True) if bad]
            raise InputError(
                f"The loss term {', '.join(names)} became NaN or infinite by step {self.global_step}. "
                "No checkpoint was written since.\nLower the learning rate or that term's weight."
            )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.require_finite()
        super().on_save_checkpoint(checkpoint)


def _rest_frozen(module: nn.Module) -> None:
    trained = [parameter.requires_grad for parameter in module.parameters()]
    if trained and not any(trained):
        module.eval()
    elif not all(trained):
        for child in module.children():
            _rest_frozen(child)
