"""A grid's results as Markdown, CSV, LaTeX and a plot."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from eigenlens.core.files import write_text
from eigenlens.reports import figures
from eigenlens.reports.spreadsheets import write_csv

FILES = ("table.md", "table.csv", "table.tex", "table.png", "runs.csv")
_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "±": r"$\pm$",
    "×": r"$\times$",
    **{
        letter: f"$\\{name}$"
        for letter, name in zip(
            "αγδιλστ", ["alpha", "gamma", "delta", "iota", "lambda", "sigma", "tau"], strict=True
        )
    },
}


def write_results(
    cells: pd.DataFrame, title: str, notes: Sequence[str], published: Sequence[dict], folder: Path
) -> str:
    """Write ``table.md``, ``.csv``, ``.tex``, ``.png`` and ``runs.csv``, and return the Markdown.

    Args:
        cells: One line per run and metric: dataset, row, column, metric, value and run.
        title: What was measured.
        notes: Sentences to print under the measured figures.
        published: Other people's figures, each a ``title``, ``columns`` and ``rows``. They stay apart.
        folder: Where to write.
    """
    keys = ["dataset", "row", "column", "metric"]
    summary = cells.groupby(keys, sort=False).value.agg(mean="mean", std="std", seeds="count").reset_index()
    summary["text"] = [_figure(*cell) for cell in zip(summary["mean"], summary["std"], strict=True)]
    tables = [(f"Measured: {name}", _wide(part)) for name, part in summary.groupby("dataset", sort=False)]
    others = [
        (
            f"Published, not measured here: {p['title']}",
            pd.DataFrame.from_dict(p["rows"], orient="index", columns=p["columns"]),
        )
        for p in published
    ]
    markdown = [f"# {title}", *map(_markdown, tables), *notes, *map(_markdown, others)]
    write_text(folder / "table.md", text := "\n\n".join(markdown) + "\n")
    write_text(folder / "table.tex", "\n".join(_latex(f"{title}. {name}", t) for name, t in tables + others))
    write_csv(cells, folder / "runs.csv")
    write_csv(summary.drop(columns="text"), folder / "table.csv")
    first_metric = summary.groupby("dataset").metric.transform("first")
    figures.save(figures.results(summary[summary.metric == first_metric], title), folder / "table.png")
    return text


def _figure(mean: float, deviation: float) -> str:
    places = 0 if abs(mean) >= 1000 else 1
    return f"{mean:,.{places}f}" + (f" ± {deviation:,.{places}f}" if pd.notna(deviation) else "")


def _wide(summary: pd.DataFrame) -> pd.DataFrame:
    pairs = [(metric, column) for metric in summary.metric.unique() for column in summary.column.unique()]
    table = summary.set_index(["row", "metric", "column"]).text.unstack(["metric", "column"])
    table = table.reindex(index=summary.row.unique(), columns=pairs).fillna("")
    return table.set_axis([", ".join(filter(None, pair)) for pair in pairs], axis=1).rename_axis(None)


def _markdown(named: tuple[str, pd.DataFrame]) -> str:
    return f"## {named[0]}\n\n{named[1].to_markdown(disable_numparse=True)}"


def _latex(caption: str, table: pd.DataFrame) -> str:
    def escape(text: object) -> str:
        return "".join(_LATEX.get(char, char) for char in str(text))

    style = table.style.format(escape).format_index(escape, axis=0).format_index(escape, axis=1)
    return style.to_latex(caption=escape(caption), hrules=True, column_format="l" + "r" * table.shape[1])
