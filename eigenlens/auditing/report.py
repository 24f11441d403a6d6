"""An examination as a table, a summary and a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.auditing.examining import Coverage, Examination
from eigenlens.auditing.findings import TITLES, Finding
from eigenlens.auditing.judge import LEAST_ROWS
from eigenlens.core.records import Item
from eigenlens.evaluation.detection import auc
from eigenlens.reports.pages import write_page

LIKELY = 0.5
MOST_SHOWN, EXAMPLES = 300, 5


def as_text(item: Item, root: Path) -> str:
    return " ".join(item.describe(root).values())


def as_table(found: Examination, listed: pd.DataFrame, own: pd.DataFrame, root: Path) -> pd.DataFrame:
    """A line for each sample, in their order.

    Args:
        found: The examination.
        listed: Each sample's ``split`` and ``row``, and whichever of ``key``, ``decision`` and ``injected``.
        own: The user's own columns.
        root: What paths start from.
    """
    samples, everyone = found.samples, np.arange(len(found.samples))
    table = pd.DataFrame({"row": listed.row, "suspicion": found.suspicion, "field": found.fields})
    if samples.subset.any():
        table.insert(0, "dataset", samples.texts.take(samples.subset).to_pylist())
    for name in found.parts:
        table[name] = pd.Series([as_text(item, root) for item in found.items(name, everyone)], dtype=object)
    table = table.assign(**listed.filter(["injected"]), probability=found.probability, split=listed.split)
    notes: list[list[str]] = [[] for _ in everyone]
    names = (listed.split + " row " + listed.row.astype(str)).tolist()
    for finding in found.findings:
        notes[finding.at].append(_note(finding, names[finding.other]))
    table["findings"] = ["; ".join(each) for each in notes]
    best = {at: as_text(items[0], root) for at, items in found.suggestions.items() if items}
    table["suggestion"] = pd.Series([best.get(at, "") for at in everyone.tolist()], dtype=object)
    table = table.assign(**listed.filter(["key", "decision"]))
    for heading, cells in own.items():
        if heading not in table or not table[heading].astype(str).equals(cells.astype(str)):
            table[f"{heading} (yours)" if heading in table else heading] = cells
    return table


def _note(finding: Finding, other: str) -> str:
    return {
        "shifted": f"shifted: its {finding.field} is in {other}",
        "repeat": f"repeat of {other}",
        "same picture": "same picture as reference and target",
    }.get(finding.kind, f"{finding.kind}: its {finding.field} is in {other}")


def summarise(found: Examination, table: pd.DataFrame) -> list[str]:
    """Sentences for the console and the page."""
    count, share, coverage = len(table), table.probability.mean(), found.coverage()
    if coverage.random:
        low, high = found.interval()
        lines = [
            f"About {share * count:,.0f} of {count:,} rows are wrong: {share:.1%} "
            f"(95% interval: {low:.1%} to {high:.1%}). "
            f"{(table.probability >= LIKELY).sum():,} are likelier wrong than sound.",
            _covered(coverage),
        ]
        shares = table.groupby("split").probability.mean().reindex(["train", "val", "test"]).dropna()
        lines += [f"By split: {', '.join(f'{x} {y:.1%}' for x, y in shares.items())}."] * (len(shares) > 1)
    else:
        cause = "this backbone cannot tell them from rows that were spoilt on purpose"
        cause = f"that takes {LEAST_ROWS} different ones" if count < LEAST_ROWS else cause
        lines = [f"These {count:,} rows are only ranked. There is no saying how many are wrong: {cause}."]
    lines += [f"{len(each):,} rows {TITLES[kind]}." for kind, each in _by_kind(found.findings).items()]
    return lines + ([_against_noise(table)] if "injected" in table else [])


def _covered(coverage: Coverage) -> str:
    def named(parts: Sequence[str], source: str) -> list[str]:
        return [f"a {' or '.join(parts)} from {source}"] if parts else []

    kinds = ((coverage.random, "an unrelated row"), (coverage.look_alike, "a row that looks alike"))
    counted = [text for parts, source in kinds for text in named(parts, source)]
    missed = [
        text
        for parts, source in kinds
        for text in named([x for x in coverage.parts if x not in parts], source)
    ]
    return f"Counted: {'; '.join(counted)}. Not counted: {'; '.join([*missed, 'a wrong detail'])}."


def _against_noise(table: pd.DataFrame) -> str:
    def among(rows: pd.DataFrame) -> float:
        return auc(rows.suspicion.to_numpy(), (rows.injected != "").to_numpy())

    noisy = table[table.injected != ""]
    each = ", ".join(
        f"{part} {among(table[table.injected.isin(['', part])]):.3f}" for part in sorted(set(noisy.injected))
    )
    return (
        f"{len(noisy) / len(table):.1%} were corrupted. AUC against that noise: {among(table):.3f} ({each}). "
        f"The wrong part is named for {(noisy.field == noisy.injected).mean():.0%} of the corrupted rows."
    )


def _by_kind(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    return {kind: own for kind in TITLES if (own := [x for x in findings if x.kind == kind])}


def write_audit_page(found: Examination, table: pd.DataFrame, summary: Sequence[str], path: Path) -> None:
    """``table`` is most suspect first, and its index is the samples' places."""

    def line(at: int) -> dict[str, Any]:
        items = {name: found.items(name, np.array([at]))[0] for name in found.parts}
        return {"cells": table.loc[at], "parts": items, "suggestions": found.suggestions.get(at, [])}

    likely = table.index[table.probability >= LIKELY]
    ranked_only = not found.coverage().random
    write_page(
        "audit.html",
        path,
        title="Rows that are likely to be wrong",
        summary=summary,
        parts=list(found.parts),
        rows=[line(at) for at in (table.index[: 2 * EXAMPLES] if ranked_only else likely[:MOST_SHOWN])],
        likely=len(likely),
        ranked_only=ranked_only,
        findings={
            f"{len(own):,} rows {TITLES[kind]}": [
                [line(at) for at in dict.fromkeys((x.at, x.other))] for x in own[:: -(-len(own) // EXAMPLES)]
            ]
            for kind, own in _by_kind(found.findings).items()
        },
    )
