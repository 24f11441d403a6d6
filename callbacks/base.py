"""What callbacks have in common: the run's model and data, and where to put what they make."""

from collections.abc import Mapping
from pathlib import Path

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.figure import Figure
from torch import Tensor

from eigenlens.core.errors import InputError
from eigenlens.core.processes import Process
from eigenlens.datamodules import RetrievalData
from eigenlens.evaluation import Result, embed_split
from eigenlens.models import Retriever
from eigenlens.reports import figures


class RunCallback(Callback):
    """A callback that knows the run's retriever, data and folder.

    A training step's ``outputs`` hold its ``step``, and an evaluation's its ``ranking`` and ``result``.
    """

    retriever: Retriever
    data: RetrievalData
    folder: Path

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        retriever, data = module.get_submodule("retriever"), getattr(trainer, "datamodule", None)
        if not (isinstance(retriever, Retriever) and isinstance(data, RetrievalData)):
            raise InputError("Pass the Trainer one of eigenlens's DataModules: trainer.fit(module, data).")
        self.retriever, self.data, self.folder = retriever, data, Path(trainer.default_root_dir)

    def evaluate(self, trainer: Trainer, split: str) -> Result:
        """Score the weights as they are now, outside the Trainer's loops. All processes must call it."""
        data, process = self.data, Process(trainer.global_rank, trainer.world_size)
        return embed_split(self.retriever, data.splits[split], data.batch_size, data.cache, process).result()

    def publish(self, trainer: Trainer, name: str, figure: Figure) -> None:
        """Save ``figures/<name>.png`` and ``.pdf``, and send it to every logger that takes pictures."""
        path = self.folder / "figures" / f"{name}.png"
        figures.save(figure, path)
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_figure(name, figure, trainer.global_step)
            elif hasattr(logger, "log_image"):
                logger.log_image(name, [str(path)], trainer.global_step)


def log_now(
    module: LightningModule, metrics: Mapping[str, float | Tensor], steps_done: int | None = None
) -> None:
    """Log at once, so that a checkpoint and the history agree. Lightning would wait for the step's end.

    The entry belongs to the last of ``steps_done`` optimiser steps; by default, of those taken so far.
    """
    trainer, values = module.trainer, {name: float(value) for name, value in metrics.items()}
    step, fitting = max(0, (steps_done or trainer.global_step) - 1), trainer.state.fn == "fit"
    # Elsewhere there is no checkpoint, and `test` returns only what Lightning itself has logged.
    for name, value in (values if fitting else values | {"step": float(step)}).items():
        module.log(name, value, logger=not fitting, batch_size=1, prog_bar=name == "train/loss")
    for logger in trainer.loggers if values and fitting else ():
        logger.log_metrics({"epoch": trainer.current_epoch} | values, step)
