"""The one place where a module and a DataModule meet."""

from collections.abc import Callable, Mapping
from functools import partial

from lightning import LightningModule, Trainer

from eigenlens.callbacks import RunCallback
from eigenlens.core.errors import require
from eigenlens.core.samples import Samples
from eigenlens.datamodules.loading.batches import Collation
from eigenlens.datamodules.noise import Part


class Wiring(RunCallback):
    """Shows the module the training samples, hands its collators to the data, and fills the cache.

    Args:
        prepare: The module's method of that name.
    """

    def __init__(self, prepare: Callable[[Samples, Mapping[str, Part], bool], Collation]) -> None:
        self.prepare = prepare

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        super().setup(trainer, module, stage)
        for name in ("limit_val_batches", "limit_test_batches", "limit_predict_batches"):
            require(
                trainer.overfit_batches or not 0 < getattr(trainer, name) < 1,  # type: ignore[attr-defined]
                f"Retrieval is scored on a whole split at once, so {name} cannot be a fraction. 0 skips it.",
            )
        if stage != "fit":
            return
        self.data.collation = self.prepare(self.data.samples, self.data.parts, self.data.cache)
        if self.data.cache and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            for side in ("target", "query"):
                self.retriever.fill_cache(side, partial(self.data.training_items, side))
