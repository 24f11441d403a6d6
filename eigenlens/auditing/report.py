"""An audit's findings as a table and a page."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenlens.core.records import SIDES, Item, Sample
from eigenlens.datamodules import RetrievalData
from eigenlens.datamodules.noise import Part
from eigenlens.evaluation.detection import auc
from eigenlens.reports.pages import write_page
from eigenlens.reports.spreadsheets import write_csv

FILES = ("audit.csv", "audit.html")
SHOWN = 200


class Audit(NamedTuple):
    rows: pd.DataFrame
    """Every training row, most suspect first."""
    summary: str
    """The AUCs, where noise was injected."""
    folder: Path
    """Where ``audit.csv`` and ``audit.html`` are."""


def write_audit(data: RetrievalData, suspicion: np.ndarray, fields: np.ndarray, folder: Path) -> Audit:
    samples = list(data.samples)
    table = pd.DataFrame({"row": data.samples.row, "suspicion": suspicion, "field": fields})
    if samples[0].subset:
        table.insert(0, "dataset", [sample.subset for sample in samples])
    judged = {part.side for part in data.parts.values()}
    parts = {side: Part(side) for side in SIDES if side not in judged} | dict(data.parts)
    items = {name: [_shown(part, sample) for sample in samples] for name, part in parts.items()}
    for name, column in items.items():
        table[name] = pd.Series(
            [" ".join(item.describe(data.root).values()) for item in column], dtype=object
        )
    summary = ""
    if (data.injected != "").any():
        table["injected"] = np.asarray(data.injected)
        summary = _summary(table, [name for name in data.parts if name in data.injected.categories])
    table = table.sort_values("suspicion", ascending=False, kind="stable")
    write_csv(table, folder / FILES[0])
    write_page(
        "audit.html",
        folder / FILES[1],
        title="Training rows most likely to be wrong",
        rows=table.head(SHOWN).reset_index(names="place").to_dict("records"),
        total=len(table),
        parts=list(parts),
        items=items,
        summary=summary,
    )
    return Audit(table.reset_index(drop=True), summary, folder)


def _shown(part: Part, sample: Sample) -> Item:
    value = part.get(sample)
    return Item(**{part.field: value}) if part.field else value


def _summary(table: pd.DataFrame, parts: list[str]) -> str:
    def among(rows: pd.DataFrame) -> float:
        return auc(rows.suspicion.to_numpy(), (rows.injected != "").to_numpy())

    each = ", ".join(f"{part} {among(table[table.injected.isin(['', part])]):.3f}" for part in parts)
    noisy = table[table.injected != ""]
    return (
        f"AUC against the injected noise: {among(table):.3f} ({each}). "
        f"The wrong part is named for {(noisy.field == noisy.injected).mean():.0%} of the corrupted rows."
    )
