"""Telling the header of a table from title rows and from data."""

from collections.abc import Collection
from math import isnan
from typing import Literal

from snnexp.datasets.labels import normalize_name, normalize_text
from snnexp.datasets.tabular.columns import NumberFormat, parse_number
from snnexp.datasets.tabular.rows import Row

RowKind = Literal["header", "data", "numeric names", "text names"]


def find_header(rows: list[Row], expected_names: Collection[str]) -> int:
    """Return the header's index. Title rows are narrower, or have fewer of `expected_names`."""
    expected = set(map(normalize_name, expected_names))
    candidates = _list_wide_rows(rows)
    return max(candidates, key=lambda i: len(expected & set(map(normalize_name, rows[i][1]))))


def find_first_data_row(rows: list[Row]) -> int:
    """Return the first index below the title rows, which are narrow and hold no number."""
    first_wide = _list_wide_rows(rows)[0]
    return next((i for i in range(first_wide) if any(map(is_number, rows[i][1]))), first_wide)


def classify_first_row(rows: list[Row], number_format: NumberFormat) -> RowKind:
    """Compare the first of `rows` with the others.

    Returns
    -------
    str
        "header" if it has a word above numbers, and "data" if its words recur in their columns.
        Otherwise "numeric names" if it has numbers above numbers, or else "text names".
    """
    first, *others = (cells for _, cells in rows)
    if first in others:  # the header of a second, concatenated file is no recurrence
        others.remove(first)
    has_numbers, recurrences = False, []
    for index, name in enumerate(map(normalize_text, first)):
        if name.lower() in number_format.missing:
            continue
        if is_number(name):
            has_numbers = True
            continue
        cells = {normalize_text(row[index]) for row in others if index < len(row)}
        values = [cell for cell in cells if cell.lower() not in number_format.missing]
        if name not in cells and 2 * sum(map(is_number, values)) > len(values):
            return "header"
        recurrences.append(name in cells)
    if has_numbers:
        return "data" if any(recurrences) or not recurrences else "numeric names"
    is_data = 2 * sum(recurrences) > len(recurrences)
    return "data" if is_data else "text names"


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with either decimal separator."""
    return not isnan(parse_number(cell))


def _list_wide_rows(rows: list[Row]) -> list[int]:
    widths = [sum(map(bool, map(str.strip, cells))) for _, cells in rows]
    median_width = sorted(widths)[len(widths) // 2]
    return [index for index, width in enumerate(widths) if 2 * width > median_width]
