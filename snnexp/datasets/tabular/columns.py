"""Parsing cells into numeric and text columns. Ambiguous numbers are rejected."""

import re
from array import array
from collections.abc import Sequence
from contextlib import suppress
from math import isnan, nan
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from snnexp.datasets.labels import normalize_text
from snnexp.errors import InputError

Decimal = Literal["point", "comma"]

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE)
_NUMERIC_CHARACTERS = re.compile(r"[0-9eE.,+\- \n]*")
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class NumberFormat:
    """Parses the numbers of one file and tracks which decimal separator they use.

    `thousands` holds the characters that may be thousands separators in this file.
    """

    def __init__(
        self, path: Path, decimal: Decimal | None, missing: Sequence[object], thousands: str
    ) -> None:
        self.path, self.decimal, self.thousands = path, decimal, thousands
        self.missing = {"", *(str(mark).lower() for mark in missing)}
        self._sentinels = [float(mark) for mark in missing if isinstance(mark, int | float)]
        self._first_uses: dict[str, str] = {}  # the line and cell of each separator's first use
        self._confirmed: set[str] = set()  # separators used where they cannot group thousands

    def parse_cells(self, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        """Return the value of each cell, or NaN if it is not a number."""
        text, values = "\n".join(cells), None
        if _NUMERIC_CHARACTERS.fullmatch(text):  # many times faster than parsing each cell
            with suppress(ValueError):
                values = np.array(text.replace(",", ".").split("\n"), float).reshape(len(cells))
        if values is None:
            by_cell = {cell: parse_number(cell) for cell in set(cells)}
            values = np.array([by_cell[cell] for cell in cells])
        for mark in {mark for mark in ".," if mark in text} - self._confirmed:
            for cell, line, value in zip(
                map(str.strip, cells), lines, values.tolist(), strict=True
            ):
                if mark in cell and not isnan(value):
                    self._first_uses.setdefault(mark, f"line {line} has {cell}")
                    if mark not in self.thousands or not _AMBIGUOUS_NUMBER.fullmatch(cell):
                        self._confirmed.add(mark)
                        break
        if self._sentinels:
            values[np.isin(values, self._sentinels)] = nan
        return values

    def validate_separators(self) -> None:
        """After the last cell, raise InputError if a point or comma may separate thousands."""
        uses, advice = self._first_uses, "Use one decimal separator and no thousands separators."
        if (other := {"point": ",", "comma": ".", None: ""}[self.decimal]) in uses:
            problem = f"{uses[other]}, but dataset.decimal is {self.decimal}"
            raise InputError(f"{self.path}: {problem}. {advice}")
        if len(uses) == 2:
            raise InputError(f"{self.path}: {uses['.']}, but {uses[',']}. {advice}")
        if self.decimal is None and uses and not self._confirmed:
            [(mark, use)] = uses.items()
            raise InputError(
                f"{self.path}: {use}, where '{mark}' may separate decimals or thousands. Add "
                f"dataset.decimal={'point' if mark == '.' else 'comma'}, or remove the separators."
            )


def parse_number(cell: str) -> float:
    """Return the value of `cell`, with either decimal separator, or NaN if it is not a number."""
    text = normalize_text(cell).replace("\N{MINUS SIGN}", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else nan


class Column:
    """A table column that is parsed in batches, so that the text of its numbers is not kept.

    Attributes
    ----------
    is_text : bool
        Whether all cells are kept as text, including numbers.
    first_lines : dict
        The line number of the first occurrence of each text, in order of occurrence.
    """

    def __init__(self, name: str, number_format: NumberFormat, is_text: bool) -> None:
        self.name, self.format, self.is_text = name, number_format, is_text
        self.first_lines: dict[str, int] = {}
        self._code_by_text: dict[str, int] = {}
        self._numbers, self._codes = array("d"), array("i")

    def append_cells(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        """Parse and append a batch of cells with their line numbers."""
        text_rows: Sequence[int] = range(len(cells))
        if not self.is_text:
            values = self.format.parse_cells(cells, lines)
            self._numbers.frombytes(values.tobytes())
            text_rows = np.flatnonzero(np.isnan(values)).tolist()
        codes: dict[str, int] = {}
        for row in text_rows:
            if (cell := cells[row]) not in codes:
                self.first_lines.setdefault(text := normalize_text(cell), lines[row])
                codes[cell] = self._code_by_text.setdefault(text, len(self._code_by_text))
            self._codes.append(codes[cell])

    @property
    def numbers(self) -> np.ndarray:
        """The value of each cell, NaN for text. Empty if `is_text`."""
        return np.frombuffer(self._numbers)

    @property
    def texts(self) -> pd.Categorical:
        """The cells that are not numbers, with the categories in order of occurrence."""
        return pd.Categorical.from_codes(np.asarray(self._codes), list(self.first_lines))

    @property
    def has_numbers(self) -> bool:
        """Whether any cell was parsed as a number."""
        return not np.isnan(self.numbers).all()

    @property
    def words(self) -> list[str]:
        """The distinct texts that are neither numbers nor missing values."""
        texts = (text for text in self.first_lines if not self.is_missing(text))
        return [text for text in texts if self.is_text or isnan(parse_number(text))]

    def is_missing(self, text: str) -> bool:
        """Return whether `text` denotes a missing value."""
        return text.lower() in self.format.missing

    def build_error(self, text: str, problem: str) -> InputError:
        """Return an error that names the first line with `text`."""
        location = f"{self.format.path}, line {self.first_lines[text]}"
        return InputError(f"{location}: column '{self.name}' has {text[:60]!r}, {problem}")

    def get_numbers(self, advice: str = "", allow_missing: bool = False) -> np.ndarray:
        """Return the finite values, with NaN for missing ones. An error ends with `advice`."""
        for word in self.words:
            raise self.build_error(word, f"which is not a plain number. {advice}".strip())
        if np.isinf(self.numbers).any():
            raise InputError(f"{self.format.path}: column '{self.name}' has an infinite value.")
        if self.first_lines and not allow_missing:
            raise self.build_error(next(iter(self.first_lines)), "a missing value.")
        return self.numbers

    def get_required_texts(self) -> pd.Categorical:
        """Return `texts`, or raise InputError if a value is missing."""
        for text in filter(self.is_missing, self.first_lines):
            advice = "Enter a value, delete the row, or change dataset.missing_marks."
            raise self.build_error(text, f"which counts as missing, but is required. {advice}")
        return self.texts

    def get_labels(self) -> np.ndarray:
        """Return `get_required_texts` as a string array of shape (rows,)."""
        return np.array(list(self.first_lines))[self.get_required_texts().codes]
