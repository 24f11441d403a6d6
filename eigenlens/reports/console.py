"""What a run prints at its start and at its end."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from eigenlens.reports.gains import by_column, gains, start_of, verdict


def opening(protocol: Mapping[str, Any], notes: Sequence[str], device: str, command: str) -> str:
    """What was found in the data, from its protocol."""
    sizes = [f"{protocol['train_rows']:,} training rows"] if "train_rows" in protocol else []
    splits = [name for name in ("val", "test") if name in protocol]
    for name in splits:
        queries = sum(count for key, count in protocol[name].items() if key.endswith("queries"))
        sizes.append(
            f"{protocol[name]['rows']:,} {name} rows"
            if "rows" in protocol[name]
            else f"{queries:,} {name} queries"
        )
    lines = [f"Data: {', '.join(sizes)}."]
    if protocol["pictures"]:
        copies = f", and {protocol['copies']:,} further copies of them" * bool(protocol["copies"])
        lines.append(f"Pictures: {protocol['pictures']:,}{copies}.")
    if protocol["skipped_images"]:
        rows = f", with {protocol.get('skipped_train_rows', 0):,} training rows" * ("train_rows" in protocol)
        lines.append(
            f"Skipped: {protocol['skipped_images']:,} unreadable pictures{rows}. Their queries are misses."
        )
    lines += [f"{name} overlap: {_overlap(protocol[name])}" for name in splits if "overlap" in protocol[name]]
    if command == "fit" and not splits:
        lines.append("Nothing will be evaluated: there is no val or test split with answers.")
    return "\n".join([*lines, *notes, f"Device: {device}."])


def _overlap(split: Mapping[str, Any]) -> str:
    found, parts = split["overlap"], []
    if "pictures_in_train" in found:
        rest = (
            "no row is left without them"
            if found["rows_in_train"] == split["rows"]
            else "`unseen_…` leaves those out"
        )
        parts.append(
            f"{found['pictures_in_train']:,} of its pictures are also in train"
            + f", in {found['rows_in_train']:,} of its {split['rows']:,} rows; {rest}"
            * bool(found["rows_in_train"])
        )
    if "pictures_in_val" in found:
        parts.append(f"{found['pictures_in_val']:,} of its pictures are also in val")
    return ". ".join(parts) + "."


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first column is text, and the others numbers."""
    sides = ["left", *["right"] * (len(rows[0]) - 1)]
    return tabulate(rows, tablefmt="plain", colalign=sides, disable_numparse=True, preserve_whitespace=True)


def closing(results: Mapping[str, Any], folder: Path) -> str:
    """The metrics, what qualifies them, and where the files are."""
    metrics, protocol = results.get("metrics", {}), results.get("protocol", {})
    rows = [[gain.metric, *gain.cells()] for gain in gains(results)]
    if "untrained" in results:
        rows.insert(0, ["", start_of(results), "trained", "gain", "95% interval"])
    tables = [
        rows if "untrained" in results else [[row[0], row[2]] for row in rows],
        *by_column(results, 20).values(),
    ]
    lines = ["\n\n".join(map(aligned, tables))] if metrics else []
    for name in dict.fromkeys(key.partition("/")[0] for key in metrics):
        split = protocol.get(name, {})
        lines += [
            f"{name} {caveat}: {split[caveat]}" for caveat in ("sketches", "coverage") if caveat in split
        ]
        lines += [f"{name} overlap: {_overlap(split)}"] if "overlap" in split else []
    lines += [] if metrics else ["Nothing was evaluated."]
    lines += ["", *verdict(results), f"Run folder: {folder}"]
    named = {"Figures": folder / "figures", "Report": folder / "report.html"}
    return "\n".join(lines + [f"{label}: {path}" for label, path in named.items() if path.exists()])
