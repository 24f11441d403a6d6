"""``eigenlens audit``: rank a run's training rows by how likely they are wrong, and say which part."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.errors import require
from eigenlens.core.progress import progress
from eigenlens.core.records import Item, Sample
from eigenlens.datamodules.noise import Part, other_value
from eigenlens.lightning_modules import RetrievalModule
from eigenlens.losses.reliability import z_score
from eigenlens.metrics.detection import auc
from eigenlens.reports.pages import write_page
from eigenlens.reports.spreadsheets import write_csv
from eigenlens.workflows.trained import Trained

DECOYS = 8
SHOWN = 200


class Audit(NamedTuple):
    table: pd.DataFrame
    """Every training row, most suspect first."""
    summary: str
    """The AUCs, where noise was injected."""


def audit(run: str | Path, flags: Sequence[str] = ()) -> Audit:
    """Write ``audit.csv`` and ``audit.html`` in a run's folder. ``flags`` are those of :class:`Trained`."""
    folder, trained = Path(run), Trained(run, flags)
    require(folder.is_dir(), f"{run} is not a folder. Name the folder of a trained run.")
    data = trained.data
    data.setup("audit")
    model = trained.model
    require(len(data.samples) > 1, "An audit compares rows with each other, so it needs at least two.")
    if data.cache:
        model.fill_cache("target", [sample.target for sample in data.samples])
        model.fill_cache("query", [sample.query for sample in data.samples])
    own, swapped = _scores(model, data.samples, data.parts, data.batch_size)
    require(own.isfinite().all(), "The model's scores are not finite, so they say nothing about the data.")
    suspicion, fields = judge(own, swapped)

    table = pd.DataFrame(
        {"row": [sample.row for sample in data.samples], "suspicion": suspicion, "field": fields}
    )
    if data.samples[0].subset:
        table.insert(0, "dataset", [sample.subset for sample in data.samples])
    unjudged = {"query", "target"} - {part.side for part in data.parts.values()}
    parts = {side: Part(side) for side in unjudged} | dict(data.parts)
    items = {name: [_shown(part, sample) for sample in data.samples] for name, part in parts.items()}
    for name, column in items.items():
        table[name] = [" ".join(item.describe(data.root).values()) for item in column]
    summary = ""
    if any(data.injected):
        table["injected"] = data.injected
        summary = _summary(table, list(data.parts))
    table = table.sort_values("suspicion", ascending=False, kind="stable")
    write_csv(table, folder / "audit.csv")
    write_page(
        "audit.html",
        folder / "audit.html",
        title="Training rows most likely to be wrong",
        rows=table.head(SHOWN).reset_index(names="place").to_dict("records"),
        total=len(table),
        parts=list(parts),
        items=items,
        summary=summary,
    )
    return Audit(table, summary)


def _shown(part: Part, sample: Sample) -> Item:
    value = part.get(sample)
    return Item(**{part.field: value}) if part.field else value


@torch.no_grad()
def _scores(
    model: RetrievalModule, samples: Sequence[Sample], parts: Mapping[str, Part], size: int
) -> tuple[Tensor, dict[str, Tensor]]:
    """Each row's score, and its mean score when one part of its query comes from other rows."""
    rng = np.random.default_rng(0)
    own: list[Tensor] = []
    # Where only whole targets can be wrong, another row's whole query is the comparison.
    parts = {name: part for name, part in parts.items() if part.side == "query"} or {"target": Part("query")}
    swapped: dict[str, list[Tensor]] = {name: [] for name in parts}
    for start in progress(range(0, len(samples), size), "Auditing", unit="batch"):
        rows = samples[start : start + size]
        targets = model.embed_items("target", [row.target for row in rows])

        def score(rows: Sequence[Sample], targets: Embeddings = targets) -> Tensor:
            return model.own_scores(model.embed_items("query", [row.query for row in rows]), targets).cpu()

        own.append(score(rows))
        for name, scores in swapped.items():
            part = parts[name]
            decoys = [
                [part.put(row, other_value(samples, part, row, rng)) for row in rows] for _ in range(DECOYS)
            ]
            scores.append(torch.stack([score(decoy) for decoy in decoys]).mean(dim=0))
    return torch.cat(own), {name: torch.cat(scores) for name, scores in swapped.items()}


def judge(own: Tensor, swapped: Mapping[str, Tensor]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's suspicion, and the part that looks wrong.

    A sound part helps: the row scores higher with it than with another row's. The suspicion is how many
    standard deviations the least helpful part lies below its mean. When no part helps half as much as
    it does in the better half of the rows, it is the target that looks wrong.
    """
    gains = torch.stack([own - scores for scores in swapped.values()]).double()
    suspicion = -torch.stack([z_score(gain) for gain in gains]).amin(dim=0)
    typical = gains[:, own >= own.median()].mean(dim=1, keepdim=True)
    relative = gains / typical.clamp(min=1e-9)
    fields = np.array(list(swapped), object)[relative.argmin(dim=0)]
    if len(swapped) > 1:
        fields[(relative < 0.5).all(dim=0).numpy()] = "target"
    return suspicion.numpy(), fields


def _summary(table: pd.DataFrame, parts: list[str]) -> str:
    def among(rows: pd.DataFrame) -> float:
        return auc(rows.suspicion.to_numpy(), (rows.injected != "").to_numpy())

    each = ", ".join(f"{part} {among(table[table.injected.isin(['', part])]):.3f}" for part in parts)
    noisy = table[table.injected != ""]
    return (
        f"AUC against the injected noise: {among(table):.3f} ({each}). "
        f"The wrong part is named for {(noisy.field == noisy.injected).mean():.0%} of the corrupted rows."
    )
