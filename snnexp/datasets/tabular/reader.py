"""Locating the header of a table and reading the columns below it."""

import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Literal

import numpy as np

from snnexp.datasets.labels import normalize_name, normalize_text
from snnexp.datasets.limits import validate_array_size
from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.tabular.columns import Column, NumberFormat
from snnexp.datasets.tabular.header import (
    classify_first_row,
    find_first_data_row,
    find_header,
    is_number,
)
from snnexp.datasets.tabular.rows import BATCH_CELLS, PREVIEW_LINES, WORKBOOK_SUFFIXES, Row
from snnexp.errors import InputError, build_unknown_name_error

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_POSITION = re.compile(r"-?[0-9]{1,9}")


class TableReader:
    """Reads the columns of one table, once.

    Parameters
    ----------
    expected_names : collection of str, or None
        Names that distinguish the header from title rows. None if there are no title rows.
    header : bool or None
        See `TabularDataset.header`.

    Attributes
    ----------
    names : list of str
        The non-empty column names.
    naming : {"header", "position", "index"}
        The source of the names: the file, the positions from 0, or the indices of LIBSVM.
    categorical : collection of str
        The columns that the file declares as categorical.
    header_line : int
        The one-based line number of the header or, without one, of the first row.
    """

    def __init__(
        self,
        rows: Iterator[Row],
        number_format: NumberFormat,
        expected_names: Collection[str] | None,
        header: bool | None,
    ) -> None:
        self.path, self._format, self._row_indices = number_format.path, number_format, array("q")
        self.naming: Literal["header", "position", "index"] = "header"
        self.categorical: Collection[str] = ()
        rows = self._skip_empty_rows(rows)
        if not (preview := list(islice(rows, 1 if expected_names is None else PREVIEW_LINES))):
            raise InputError(f"{self.path} is empty.")
        has_header, start = header is not False, 0
        if expected_names is not None:
            names = [name for name in expected_names if not _POSITION.fullmatch(name)]
            start = find_header(preview, names) if has_header else find_first_data_row(preview)
        del self._row_indices[:start], preview[:start]
        self.header_line, cells = preview[0]
        self._location = f"{self.path}, line {self.header_line}"
        self._rows = chain(preview[has_header:], rows)
        self._first_row_kind = "header" if header else classify_first_row(preview, number_format)
        self._selected_by_position: set[str] = set()
        if not has_header:
            self._set_positions(preview)
        elif self._first_row_kind == "data":
            raise self._build_data_row_error()
        else:
            self._set_names(list(map(normalize_text, cells)))
        if start:
            first_row = "header" if has_header else "data"
            logger.warning(
                f"{self.path.name}: skipped all above the {first_row} on line {self.header_line}."
            )

    def _set_names(self, names: list[str]) -> None:
        """Set the name of every column. A column with an empty name is not read."""
        self._header, self.names = names, list(filter(None, names))
        self._name_counts = Counter(self.names)
        if repeated := [name for name, count in self._name_counts.items() if count > 1]:
            if self._first_row_kind == "numeric names":
                raise self._build_data_row_error()
            raise InputError(f"{self._location}: the header repeats {format_values(repeated)}.")

    def get_all_names(self) -> list[str]:
        """Return the name of every column up to the last named one. Others have an empty name."""
        return self._header[: self._header.index(self.names[-1]) + 1]

    def get_row_indices(self) -> np.ndarray:
        """After `read_columns`, return each row's zero-based index below the header."""
        header_count = int(self.naming != "position")
        return np.array(self._row_indices[header_count:]) - self._row_indices[0] - header_count

    def find_column(self, name: str) -> str | None:
        """Return the header's spelling of `name`, ignoring case and spacing if unambiguous."""
        if normalize_text(name) in self._name_counts:
            return normalize_text(name)
        matches = [other for other in self.names if normalize_name(other) == normalize_name(name)]
        return matches[0] if len(matches) == 1 else None

    def select_column(self, selector: str) -> str | None:
        """Like `find_column`. An integer that is no name is a position from 0, or from -1."""
        if (match := self.find_column(selector)) or not _POSITION.fullmatch(selector):
            return match
        if self._first_row_kind == "numeric names":
            raise self._build_data_row_error()
        names = self.get_all_names()
        if not -len(names) <= int(selector) < len(names):
            return None
        self._selected_by_position.add(names[int(selector)])
        return names[int(selector)] or None

    def get_column(self, name: str, setting: str) -> str:
        """Return `select_column(name)`, or raise an InputError that names `setting`."""
        if (match := self.select_column(name)) is not None:
            return match
        advice = " Check dataset.delimiter." if len(self.names) == 1 else ""
        if self.naming == "position":
            raise InputError(
                f"With dataset.header=false, dataset.{setting} must be a position from 0 to "
                f"{len(self._header) - 1} in {self.path}, or -1 for the last; got {name}.{advice}"
            )
        if self._first_row_kind != "header":
            advice += " If the table has no header, add dataset.header=false."
        choices = self.names if len(self.names) <= 50 else self.names[:25] + self.names[-25:]
        error = build_unknown_name_error("column", name, choices)
        raise InputError(f"{self._location}, for dataset.{setting}: {error}{advice}")

    def read_columns(self, names: list[str], text_names: Collection[str]) -> dict[str, Column]:
        """Return the columns `names`. Those in `text_names` are not parsed as numbers."""
        columns = {name: Column(name, self._format, name in text_names) for name in names}
        row_count, unnamed = 0, set[int]()
        while batch := list(islice(self._rows, max(BATCH_CELLS // len(self._header), 32))):
            row_count += len(batch)
            validate_array_size(self.path, row_count, len(columns), 8, "Use a subset.")
            lines, last_row = [line for line, _ in batch], batch[-1]
            by_column = zip(*map(self._align_cells, batch), strict=True)
            for number, (name, cells) in enumerate(zip(self._header, by_column, strict=True), 1):
                if name in columns:
                    columns[name].append_cells(cells, lines)
                elif not name and any(map(str.strip, cells)):
                    unnamed.add(number)
        if not row_count:
            raise InputError(f"{self._location} is a header with no rows below it.")
        self._validate_header(columns)
        line, last_cells = last_row
        for name, cell in zip(self._header, map(normalize_text, last_cells), strict=False):
            is_category = name in columns and columns[name].first_lines.get(cell, line) < line
            if _SUMMARY.fullmatch(cell) and not is_category and row_count > 1:
                raise InputError(f"{self.path}, line {line} is a '{cell}' row. Delete it.")
        for number in sorted(unnamed):
            logger.warning(f"Column {number} has no name and is left out.")
        self._format.validate_separators()
        return columns

    def _set_positions(self, preview: list[Row]) -> None:
        """Name the columns by position. Trailing columns without content have no position."""
        if self._first_row_kind == "header" and not any(map(is_number, preview[0][1])):
            raise InputError(
                f"{self._location} looks like column names ({format_values(preview[0][1], 3)}), "
                "but dataset.header is false. Set dataset.header=true, or delete the line."
            )
        width = len(preview[0][1])
        while not any(cell.strip() for _, cells in preview for cell in cells[width - 1 :]):
            width -= 1
        self.naming, self._first_row_kind = "position", "data"
        self._set_names([str(position) for position in range(width)])

    def _validate_header(self, columns: dict[str, Column]) -> None:
        """Reject a doubtful header if one of its names is a value below the preview."""
        recurring = {n for n in columns if n in columns[n].first_lines and not is_number(n)}
        if self._first_row_kind == "text names":
            recurring &= self._selected_by_position
        if recurring and self._first_row_kind in ("numeric names", "text names"):
            raise self._build_data_row_error()

    def _build_data_row_error(self) -> InputError:
        return InputError(
            f"{self._location} looks like data, not column names. Add dataset.header=false and "
            "select columns by position, such as dataset.label=-1; or add dataset.header=true."
        )

    def _skip_empty_rows(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Index rows as pandas does: a row of empty cells counts, a blank line does not."""
        is_workbook, index = self.path.suffix.lower() in WORKBOOK_SUFFIXES, 0
        for row in rows:
            if has_content := any(map(str.strip, row[1])):
                self._row_indices.append(index)
                yield row
            index += has_content or is_workbook or len(row[1]) > 1

    def _align_cells(self, row: Row) -> list[str]:
        """Return one cell per column. Only trailing empty cells may be added or removed."""
        (line, cells), width = row, len(self._header)
        if len(cells) == width:
            return cells
        if any(map(str.strip, cells[width:])) or any(self._header[len(cells) :]):
            first_row = "the first row on" if self.naming == "position" else "the header on"
            raise InputError(
                f"{self.path}, line {line} has {len(cells)} cells, but {first_row} line "
                f"{self.header_line} has {width}. It starts with {format_values(cells[:1])}."
            )
        return (cells + [""] * width)[:width]
