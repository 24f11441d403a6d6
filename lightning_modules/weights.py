"""The life of the trained weights: optimised, averaged, saved without the frozen ones, and restored."""

from typing import Any

from torch import Tensor, nn

from eigenlens.core.errors import require
from eigenlens.core.files import digest
from eigenlens.lightning_modules.encoder import RetrievalEncoder
from eigenlens.lightning_modules.recipe import Recipe, WeightAverage
from eigenlens.networks.tower import Tower

_PLUGINS = ("losses.", "weighers.")


class TrainedWeights(RetrievalEncoder):
    """A checkpoint's ``state_dict`` holds the averaged weights; ``live_weights`` is for resuming."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self._average: WeightAverage | None = None
        self._restored_average: dict[str, Tensor] = {}

    @property
    def chunk_size(self) -> int | None:
        return self.recipe.chunk_size

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def configure_optimizers(self) -> Any:
        parameters = self.trained_parameters()
        require(parameters, "Every parameter is frozen, so there is nothing to train. Use `test` instead.")
        parts = {name for name, _ in self.named_modules()} | {name for name in vars(self) if name[0] != "_"}
        unknown = set(self.recipe.rates) - parts
        known = ", ".join(dict(self.named_children()))
        require(not unknown, f"recipe.rates names {', '.join(unknown)}, but the module has {known}.")
        # A fused step may unscale gradients itself, so in mixed precision Lightning refuses to clip them.
        fused = not (self.trainer.precision.endswith("mixed") and self.trainer.gradient_clip_val)
        optimizer = self.recipe.optimizer(parameters, fused)
        scheduler = self.recipe.scheduler(optimizer, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_fit_start(self) -> None:
        if self.recipe.average:
            self._average = WeightAverage(self.recipe.average, self.trained_parameters())
            for name, weight in self._restored_average.items():
                self._average.other[name].copy_(weight)
        self._restored_average = {}

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self._average:
            self._average.update(self.global_step + 1)

    def use_average(self, wanted: bool) -> None:
        if self._average:
            self._average.put_in_model(wanted)

    def on_validation_start(self) -> None:
        self.use_average(True)

    def on_validation_end(self) -> None:
        self.use_average(False)

    def on_fit_end(self) -> None:
        self.use_average(True)
        self._average = None

    def frozen_digest(self) -> str:
        return digest([tower.frozen_digest for tower in self.modules() if isinstance(tower, Tower)])

    def _frozen_names(self) -> set[str]:
        everything = self.named_parameters(remove_duplicate=False)
        return {name for name, parameter in everything if not parameter.requires_grad}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        frozen = self._frozen_names()
        state = {name: value for name, value in checkpoint["state_dict"].items() if name not in frozen}
        if self._average:
            in_model = {name: state[name] for name in self._average.other}
            averaged, live = (in_model, self._average.other)[:: 1 if self._average.in_model else -1]
            state |= averaged
            checkpoint["live_weights"] = live
        checkpoint["state_dict"] = state
        checkpoint["validation"] = self.validated_at, self.metrics
        checkpoint["frozen_digest"] = self.frozen_digest()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        require(
            checkpoint["frozen_digest"] == self.frozen_digest(),
            "The checkpoint was trained on other frozen weights than the backbone has now. "
            "Point model.backbone at the weights that it was trained on.",
        )
        own, frozen, state = self.state_dict(), self._frozen_names(), checkpoint["state_dict"]
        if self._trainer is not None and self.trainer.state.fn == "fit":
            self.validated_at, self.metrics = checkpoint.get("validation", (None, {}))
            live = checkpoint.get("live_weights", {})
            self._restored_average = {name: state[name] for name in live}
            state = state | live
        else:  # only training needs the plugins' heads and memories
            state = {name: value for name, value in state.items() if not name.startswith(_PLUGINS)}
            frozen |= {name for name in own if name.startswith(_PLUGINS)}
        checkpoint["state_dict"] = {name: own[name] for name in frozen} | state
