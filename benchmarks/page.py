"""The measured part of the docs page: a heading for each machine, over the tables of the cases it ran."""

import re
from collections.abc import Iterator
from pathlib import Path

from tabulate import tabulate

from benchmarks.measuring import Line

MEASURED = re.compile(r"(?<=<!-- measured -->\n).*(?=<!-- end -->)", re.DOTALL)
MACHINE = re.compile(r"^## On (.*)\n", re.MULTILINE)


def tables(lines: list[Line]) -> str:
    by_columns: dict[tuple[str, ...], list[Line]] = {}
    for line in lines:
        by_columns.setdefault(tuple(line), []).append(line)
    padded = "\n\n".join(
        tabulate(rows, "keys", "github", disable_numparse=True) for rows in by_columns.values()
    )
    return re.sub(r"-{4,}", "---", re.sub(" +", " ", padded))


def read_tables(text: str) -> Iterator[Line]:
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        headings, _, *rows = ([x.strip() for x in row.split("|")[1:-1]] for row in table.splitlines())
        yield from (dict(zip(headings, row, strict=True)) for row in rows)


def update(page: Path, machine: str, case: str, lines: list[Line]) -> None:
    """The rows replace all those of their case, whichever machine gave them."""
    text, name = page.read_text(), f"`{case}`"
    (measured,) = MEASURED.findall(text)
    _, *parts = MACHINE.split(measured)
    rows = {
        heading: [row for row in read_tables(part) if row["Case"] != name]
        for heading, part in zip(parts[::2], parts[1::2], strict=True)
    }
    rows.setdefault(machine, []).extend(line | {"Case": name} for line in lines)
    sections = [f"## On {heading}\n\n{tables(some)}\n" for heading, some in rows.items() if some]
    page.write_text(MEASURED.sub(lambda _: "\n".join(sections), text))
