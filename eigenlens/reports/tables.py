"""A grid's results as Markdown, CSV, LaTeX and a plot."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from eigenlens.core.files import write_text
from eigenlens.reports import figures
from eigenlens.reports.spreadsheets import write_csv

FILES = ("table.md", "table.csv", "table.tex", "table.png", "table.pdf", "runs.csv")
_MARKS = {"": "{}", "best": r"\textbf{{{}}}", "tied": r"{}$^\dagger$"}
_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"$\dagger$",
    **{
        letter: f"$\\{name}$"
        for letter, name in zip(
            "αγδιλστ", ["alpha", "gamma", "delta", "iota", "lambda", "sigma", "tau"], strict=True
        )
    },
}


def write_results(
    cells: pd.DataFrame, title: str, label: str, notes: Sequence[str], published: Sequence[dict], folder: Path
) -> str:
    """Write ``table.md``, ``.csv``, ``.tex``, ``.png``, ``.pdf`` and ``runs.csv``. Returns the Markdown.

    Args:
        cells: One line per run and metric: dataset, row, column, metric, value, run and standing.
        title: What was measured.
        label: For LaTeX, after ``tab:``.
        notes: Sentences to print under the measured figures. The first is on the seeds.
        published: Other people's figures, each a ``title``, ``columns`` and ``rows``. They stay apart.
        folder: Where to write.
    """
    keys = ["dataset", "row", "column", "metric"]
    summary = cells.groupby(keys, sort=False).value.agg(mean="mean", std="std", seeds="count").reset_index()
    summary["standing"] = cells.groupby(keys, sort=False).standing.first().to_numpy()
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
    marks = zip(summary.standing, summary.text, strict=True)
    marked = summary.assign(text=[_MARKS[standing].format(_escape(text)) for standing, text in marks])
    legend = " Bold is the best; † is tied with it, within a 95% interval." * bool(summary.standing.any())
    latex = [
        (f"{title}. {name}. {notes[0]}{legend}", _wide(part))
        for name, part in marked.groupby("dataset", sort=False)
    ]
    latex += [(name, table.map(_escape)) for name, table in others]
    labels = [f"tab:{label}" + f"-{at + 1}" * bool(at) for at in range(len(latex))]
    write_text(
        folder / "table.tex", "\n".join(_latex(*x, name) for x, name in zip(latex, labels, strict=True))
    )
    write_csv(cells.drop(columns="standing"), folder / "runs.csv")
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


def _escape(text: object) -> str:
    return "".join(_LATEX.get(char, char) for char in str(text))


def _latex(caption: str, table: pd.DataFrame, label: str) -> str:
    """The cells are LaTeX already."""
    style = table.style.format_index(_escape, axis=0).format_index(_escape, axis=1)
    columns = "l" + "r" * table.shape[1]
    return style.to_latex(
        caption=_escape(caption), label=label, hrules=True, column_format=columns, position_float="centering"
    )
