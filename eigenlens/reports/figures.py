"""The figures of a run and of a results table."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from eigenlens.core.files import atomic_write

CLEAN, NOISY = "#0072B2", "#D55E00"
PALETTE = (CLEAN, NOISY, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")


def save(figure: Figure, path: Path) -> None:
    """As PNG, and beside it as PDF, with the TrueType fonts that publishers ask for."""
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=110)
    figure.set_layout_engine("none")  # it has been laid out, which is half the time
    with atomic_write(path.with_suffix(".pdf")) as file, rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, format="pdf", metadata={"CreationDate": None})


def panels(count: int, width: float = 4.6) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * count, 3.7), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def curves(history: pd.DataFrame, untrained: Mapping[str, float]) -> Figure:
    """The loss terms, and the first validation metrics, from the columns of ``metrics.csv``."""
    start = {"step": -1} | {name: x for name, x in untrained.items() if name in history}
    history = pd.concat([history, pd.DataFrame([start])]).sort_values("step", ignore_index=True)
    terms = history.filter(regex="^train/(?!erank$|temperature$)")
    groups = {
        "Training losses, unweighted": terms,
        "Validation (%)": history.filter(regex="^val/(?!unseen_).*(recall|precision)@").iloc[:, :6],
    }
    groups = {
        title: columns
        for title, columns in groups.items()
        if columns is terms or len(columns.dropna(how="all")) > 1
    }
    figure, axes = panels(len(groups))
    figure.set_figheight(4.3)
    for axis, (title, columns) in zip(axes, groups.items(), strict=True):
        for colour, name in zip(cycle(PALETTE), columns):
            logged = columns[name].dropna()
            label = "total, weighted" if name == "train/loss" else str(name).partition("/")[2]
            style = "o-" if len(logged) < 30 else "-"
            smooth = (
                logged.rolling(max(1, len(logged) // 100), 1, center=True).mean()
                if columns is terms
                else logged
            )
            axis.plot(history.step[logged.index] + 1, smooth, style, color=colour, markersize=3, label=label)
        axis.set(xlabel="steps taken", title=title)
        axis.locator_params(axis="x", integer=True, nbins=6)
        axis.legend(frameon=False, fontsize="small", ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.18))
    return figure


def spectra(table: pd.DataFrame) -> Figure:
    """From the columns epoch, batch (clean or noisy), index, singular_value and erank."""
    figure, (values, ranks) = panels(2)
    last = table.epoch.max()
    for name, rows in table.groupby("batch"):
        colour = NOISY if name == "noisy" else CLEAN
        final = rows[(rows.epoch == last) & (rows.singular_value > 1e-8)]
        values.semilogy(final["index"], final.singular_value, color=colour, label=f"{name} batch")
        by_epoch = rows.groupby("epoch").erank.first()
        ranks.plot(by_epoch.index, by_epoch, "o-", color=colour, markersize=3, label=f"{name} batch")
    values.set(xlabel="index", ylabel="singular value of P", title=f"Spectrum after epoch {last}")
    ranks.set(xlabel="epoch", ylabel="effective rank", title="Effective rank")
    ranks.locator_params(axis="x", integer=True)
    values.legend(frameon=False)
    return figure


def noise(
    potential: np.ndarray, reliability: np.ndarray, noisy: np.ndarray, aucs: Mapping[str, float]
) -> Figure:
    """R against w for each sample, and how well each signal finds the injected noise."""
    figure, axes = panels(2 if aucs else 1)
    shown = np.arange(len(noisy))[:: max(1, len(noisy) // 3000)]
    colours = np.where(noisy[shown], NOISY, CLEAN)
    axes[0].scatter(reliability[shown], potential[shown], s=5, c=colours, alpha=0.45, linewidths=0)
    axes[0].set(xlabel="reliability w", ylabel="potential R", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes[0].set_title("Training samples, latest visit")
    if aucs:
        for label, colour in (("untouched", CLEAN), ("corrupted", NOISY)):
            axes[0].scatter([], [], s=20, color=colour, label=label)
        figure.legend(loc="outside lower left", ncols=2, frameon=False)
        ordered = sorted(aucs, key=aucs.__getitem__)
        axes[1].bar_label(
            axes[1].barh(ordered, [aucs[name] for name in ordered], color="#888888"), fmt=" %.2f"
        )
        axes[1].axvline(0.5, color="black", linewidth=0.8, linestyle="--")
        axes[1].set(xlim=(0, 1.1), xlabel="AUC (0.5 is chance)", title="Finding the injected noise")
    return figure


def edges(pairs: Sequence[tuple[Image.Image, Sequence[str], np.ndarray]]) -> Figure:
    """Each pair is a square picture, its words, and a (words, patches) adjacency."""
    figure, axes = panels(len(pairs), width=5)
    for axis, (image, words, adjacency) in zip(axes, pairs, strict=True):
        side = round(adjacency.shape[1] ** 0.5)
        axis.imshow(image, extent=(0, side, side, 0))
        for number, (word, patches) in enumerate(zip(words, adjacency, strict=True)):
            colour, height = PALETTE[number % 6], side * (number + 0.5) / len(words)
            axis.text(-0.65, height, word, color=colour, ha="right", va="center", parse_math=False)
            for row, column in zip(*np.divmod(np.flatnonzero(patches), side), strict=True):
                x, y = column + 0.2 + 0.12 * (number % 6), row + 0.5
                axis.plot([-0.5, x], [height, y], "o-", c=colour, lw=0.7, ms=5, mec="white", markevery=[1])
        axis.set(xlim=(-0.4 * side, side), ylim=(side, 0))
        axis.set_axis_off()
    figure.suptitle("Edges kept from image patches into words")
    return figure


def completeness(table: pd.DataFrame, sketches: str) -> Figure:
    """From the columns study (strokes or words), percent_kept and one per recall."""
    figure, axes = panels(2)
    for axis, (study, rows) in zip(axes, table.groupby("study"), strict=True):
        for colour, name in zip(PALETTE, rows.filter(like="recall@"), strict=False):
            axis.plot(rows.percent_kept, rows[name], "o-", color=colour, label=name)
        axis.set(xlabel=f"% of the {study} kept", ylabel="recall (%)", ylim=(0, None))
    axes[0].legend(frameon=False)
    figure.suptitle(f"Sketch + text, with {sketches} sketches")
    return figure


def scalings(singular: np.ndarray, noise: Mapping[str, np.ndarray], alpha: float) -> Figure:
    """A batch's singular values, and for each scaling the size of the noise along those directions."""
    figure, (sizes, ratios) = panels(2)
    directions = np.arange(1, len(singular) + 1)
    sizes.semilogy(directions, singular, color="black", label="queries")
    for colour, (name, size) in zip(PALETTE, noise.items(), strict=False):
        sizes.semilogy(directions, size, color=colour, label=f"{name} noise")
        ratios.plot(directions, 20 * np.log10(singular / size), color=colour)
    sizes.set(xlabel="direction", ylabel="singular value", title=f"Spectrum of a batch, α = {alpha:g}")
    ratios.set(xlabel="direction", ylabel="dB", title="Signal-to-noise ratio")
    sizes.legend(frameon=False)
    return figure


def results(summary: pd.DataFrame, title: str) -> Figure:
    """One panel per dataset and metric, from the columns dataset, metric, row, column, mean and std."""
    groups = list(summary.groupby(["dataset", "metric"], sort=False))
    names = list(summary.row.unique())
    figure, axes = panels(len(groups), width=7.5 if len(groups) == 1 else 5)
    for axis, ((dataset, metric), cells) in zip(axes, groups, strict=True):
        axis.set_title(str(dataset), fontsize="medium")
        if cells.column.nunique() == 1 or len(names) > len(PALETTE):
            figure.set_figheight(max(3.7, 1.2 + 0.24 * len(names)))
            for colour, (label, line) in zip(PALETTE, cells.groupby("column", sort=False), strict=False):
                axis.errorbar(
                    line["mean"], line.row, xerr=line["std"].fillna(0), fmt="o", c=colour, label=label
                )
            axis.set(xlabel=metric, ylim=(len(names) - 0.5, -0.5))
            axis.grid(axis="y", alpha=0.3)
        else:
            for label, line in cells.groupby("row", sort=False):
                colour = PALETTE[names.index(label)]
                axis.errorbar(
                    line.column, line["mean"], line["std"].fillna(0), fmt="o-", c=colour, label=label
                )
            axis.set(ylabel=metric)
    handles, labels = axes[0].get_legend_handles_labels()
    if len(handles) > 1:
        figure.legend(handles, labels, loc="outside lower center", ncols=min(4, len(handles)), frameon=False)
    figure.suptitle(title, wrap=True, fontsize="medium")
    return figure
