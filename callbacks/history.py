"""The default logger: one ``metrics.csv`` per run, which survives a resume."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from eigenlens.reports.spreadsheets import write_csv


class History(Logger):
    """One row per step. A step that a resumed run repeats replaces its earlier row.

    Lightning's own CSV logger deletes the file when its folder is used again.
    """

    def __init__(self, folder: Path, after: Path | None = None) -> None:
        """``after`` is the folder whose history this one continues, which may be its own."""
        self.closed = False
        self.path = folder / "metrics.csv"
        self.rows: dict[int, dict[Any, Any]] = {}
        if after and (after / self.path.name).exists():
            table = pd.read_csv(after / self.path.name, index_col="step")
            self.rows = {
                step: row.dropna().to_dict()
                for step, (_, row) in zip(table.index, table.iterrows(), strict=True)
            }

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The run's ``config.yaml`` has them."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if not self.closed:
            self.rows.setdefault(step or 0, {}).update({name: float(x) for name, x in metrics.items()})

    @rank_zero_only
    def write(self) -> None:
        if self.rows:
            table = pd.DataFrame.from_dict(self.rows, orient="index").sort_index()
            write_csv(table.rename_axis("step").reset_index(), self.path)

    def finalize(self, status: str) -> None:
        if status == "success":  # otherwise it stays as it was at the last checkpoint
            self.write()
