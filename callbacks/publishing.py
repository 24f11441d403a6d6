"""Where callbacks put what they make."""

from pathlib import Path

from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.figure import Figure

from eigenlens.reports import figures


def run_folder(trainer: Trainer) -> Path:
    return Path(trainer.default_root_dir)


def publish(trainer: Trainer, name: str, figure: Figure) -> None:
    """Save ``figures/<name>.png``, and send it to every logger that takes pictures."""
    path = run_folder(trainer) / "figures" / f"{name}.png"
    figures.save(figure, path)
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):
            logger.experiment.add_figure(name, figure, trainer.global_step)
        elif hasattr(logger, "log_image"):
            logger.log_image(name, [str(path)], trainer.global_step)
