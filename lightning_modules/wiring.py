"""The one place where a module and a DataModule meet."""

from collections.abc import Callable, Mapping
from itertools import islice

from lightning import LightningModule, Trainer

from eigenlens.callbacks import RunCallback
from eigenlens.core.errors import require
from eigenlens.core.samples import Samples
from eigenlens.datamodules.loading.batches import Collation
from eigenlens.datamodules.loading.loaders import LARGE
from eigenlens.datamodules.noise import Part


class Wiring(RunCallback):
    """Shows the module the training samples, hands its collators to the data, and fills the cache.

    A large dataset starts training at once, and its cache is filled only if a second epoch follows.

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
        self._waits = len(self.data.samples) > LARGE
        if not (self._waits or trainer.fast_dev_run):  # type: ignore[attr-defined]
            self._fill_cache()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        is_last = trainer.current_epoch + 1 == trainer.max_epochs or trainer.global_step == trainer.max_steps
        if self._waits and not (is_last or trainer.should_stop):
            self._fill_cache()
            self._waits = False

    def _fill_cache(self) -> None:
        for side in ("target", "query") if self.data.cache else ():
            items = self.data.training_items(side)
            while some := list(islice(items, LARGE // 4)):
                self.retriever.fill_cache(side, some.copy)
