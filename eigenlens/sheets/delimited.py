"""CSV and TSV, however a person or a spreadsheet saved them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from eigenlens.core.errors import InputError, require
from eigenlens.core.imaging import image_suffixes
from eigenlens.sheets.decoding import lines

HEADER_WITHIN = 50
"""Rows. Titles and notes may stand above the header."""
IsHeader = Callable[[Sequence[str]], bool]
Rows = Iterator[tuple[int, Sequence[Any]]]


def find_header(rows: Sequence[Sequence[str]], is_header: IsHeader) -> int:
    """The place of the first row with the wanted headings, or else of the first that is as wide as most."""
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usual = Counter(filter(None, widths)).most_common(1)
    wide = (at for at, width in enumerate(widths) if usual and width >= usual[0][0])
    return next((at for at, cells in enumerate(rows) if is_header(cells)), next(wide, 0))


def read_delimited(path: Path, content: bytes, is_header: IsHeader) -> tuple[list[str], Rows]:
    """The headings, and the rows under them with their numbers in a spreadsheet."""
    csv.field_size_limit(2**31 - 1)
    beginning = content[: 2**18].decode(errors="ignore").encode()
    starts = {mark: list(islice(_records(beginning, mark), HEADER_WITHIN)) or [[]] for mark in ",;\t|"}
    places = {mark: find_header(rows, is_header) for mark, rows in starts.items()}
    headers = {mark: starts[mark][at] for mark, at in places.items()}
    mark = max(headers, key=lambda mark: (is_header(headers[mark]), len(headers[mark])))
    while headers[mark] and not headers[mark][-1].strip():
        headers[mark].pop()
    return headers[mark], _rows(path, content, mark, places[mark] + 1, len(headers[mark]))


def _records(content: bytes, delimiter: str, **options: Any) -> Iterator[list[str]]:
    return csv.reader(lines(content), delimiter=delimiter, skipinitialspace=True, **options)


def _rows(path: Path, content: bytes, mark: str, header: int, width: int) -> Rows:
    # Tab-separated files are often written without quoting, so that a quote is just a character.
    quoting = csv.QUOTE_NONE if mark == "\t" and not _quotes_are_sound(content) else csv.QUOTE_MINIMAL
    suffixes, at = "|".join(map(re.escape, image_suffixes())), re.escape(mark)
    swallowed = re.compile(rf"(?:{suffixes}) *{at}|{at}[^{at}\n]*(?:{suffixes}) *\r?\n", re.IGNORECASE)
    number = 0
    try:
        for number, cells in enumerate(_records(content, mark, quoting=quoting, strict=True), 1):
            if number <= header:
                continue
            if len(cells) > width and "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, row {number}: {len(cells)} cells under {width} headings. "
                    f"Put double quotes around a text that contains {mark!r}."
                )
            for cell in cells if "\n" in "".join(cells) else ():
                last = number + cell.count("\n")
                require(
                    last == number or not swallowed.search(cell),
                    f"{path}, rows {number} to {last}: a double quote opens in the first and closes in the "
                    "last, which makes them one cell. Put quotes around each whole cell, and write a quote "
                    'inside it as "".',
                )
            yield number, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: a double quote is not closed where its cell ends ({error}). "
            'Put quotes around the whole cell, and write a quote inside it as "".'
        ) from error


def _quotes_are_sound(content: bytes) -> bool:
    try:
        return not any("\t" in cell for cells in _records(content, "\t", strict=True) for cell in cells)
    except csv.Error:
        return False
