"""The settings of data sets that read tables, and the selection of a file's format."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from snnexp.datasets import limits, signatures
from snnexp.datasets.base import FileDataset
from snnexp.datasets.compression import (
    get_content_suffix,
    identify_content,
    is_compressed,
    validate_unpacked_size,
)
from snnexp.datasets.tabular import typed_files
from snnexp.datasets.tabular.columns import Decimal, NumberFormat
from snnexp.datasets.tabular.parquet import read_parquet_rows
from snnexp.datasets.tabular.reader import TableReader
from snnexp.datasets.tabular.rows import (
    PREVIEW_LINES,
    WORKBOOK_SUFFIXES,
    Row,
    detect_delimiter,
    read_lines,
    read_sheet_rows,
    read_text_rows,
)
from snnexp.errors import InputError

Name = str | int  # Hydra parses a name such as 2020, and a position, as a number

MISSING_MARKS = ("na", "n/a", "nan", "null", "?", "#n/a", "#div/0!", "#value!", "#num!", "#ref!")
TYPED_MISSING_MARKS = ("?", "nan")  # these formats mark missing values, so "NA" is a category
SUPPORTED = "delimited text, ARFF and LIBSVM (also as gz, bz2, xz or zip), workbooks and Parquet"


class TabularDataset(FileDataset, abstract=True):
    """A data set that reads delimited text, ARFF, LIBSVM, Parquet or a workbook."""

    header: bool | None = None
    """Whether the first row holds column names. Without them, columns are numbered from 0. None
    expects names, and rejects a first row that looks like data."""
    delimiter: Literal["tab", "semicolon", "pipe", "comma", "space"] | None = None
    """Cell delimiter of a text file; space is any run of spaces and tabs. None detects it."""
    decimal: Decimal | None = None
    """Decimal separator. Required only if the file is ambiguous, as in 1,250."""
    encoding: str = "utf-8-sig"
    """Text encoding. The default is UTF-8 with or without a byte-order mark."""
    sheet: str | int | None = None
    """Name of the workbook sheet. None selects the largest."""
    missing_marks: list[str | int | float] | None = None
    """Values that denote a missing cell, in any case. None: NA, n/a, NaN, null, ? and spreadsheet
    errors. An empty cell is always missing."""

    def open_rows(self, path: Path) -> tuple[Iterator[Row], NumberFormat]:
        """Return the rows and number format of a workbook or of delimited text."""
        if path.suffix.lower() not in WORKBOOK_SUFFIXES:
            self._validate_text_file(path)
        return self._open_untyped_rows(path)

    def open_table(self, path: Path, expected_names: Collection[str]) -> TableReader:
        """Return a reader of `path`. `expected_names` distinguish the header from title rows."""
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return TableReader(*self._open_untyped_rows(path), expected_names, self.header)
        is_libsvm = False
        if signatures.identify_file(path) == signatures.PARQUET:
            table = read_parquet_rows(path)
        else:
            self._validate_text_file(path)
            preview = list(islice(read_lines(path, self.encoding), PREVIEW_LINES))
            if not preview:
                raise InputError(f"{path} is empty.")
            suffix = get_content_suffix(path)
            if suffix == ".arff" or typed_files.is_arff(preview):
                table = typed_files.read_arff_rows(path, self.encoding)
            elif suffix in typed_files.LIBSVM_SUFFIXES or typed_files.is_libsvm(preview):
                table = typed_files.read_libsvm_rows(path, self.encoding, expected_names)
                is_libsvm = True
            else:
                return TableReader(*self._open_untyped_rows(path), expected_names, self.header)
        missing = TYPED_MISSING_MARKS if self.missing_marks is None else self.missing_marks
        number_format = NumberFormat(path, "point", missing, thousands="")
        reader = TableReader(table.rows, number_format, None, header=True)
        reader.categorical, reader.naming = table.categorical, "index" if is_libsvm else "header"
        return reader

    def _open_untyped_rows(self, path: Path) -> tuple[Iterator[Row], NumberFormat]:
        missing = MISSING_MARKS if self.missing_marks is None else self.missing_marks
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            rows = read_sheet_rows(path, None if self.sheet is None else str(self.sheet))
            return rows, NumberFormat(path, self.decimal, missing, thousands=",")
        delimiter = self.delimiter or detect_delimiter(path, self.encoding)
        # Locales that write a thousand as 1.000 have a decimal comma, and thus another delimiter.
        thousands = "," if delimiter == "comma" else ".,"
        rows = read_text_rows(path, self.encoding, delimiter)
        return rows, NumberFormat(path, self.decimal, missing, thousands)

    def _validate_text_file(self, path: Path) -> None:
        file_format = identify_content(path)
        if is_compressed(path) and file_format == signatures.PARQUET:
            raise InputError(f"{path} holds a Parquet file. Unpack it.")
        is_wide_text = file_format == signatures.BINARY and self.encoding != type(self).encoding
        if file_format != signatures.TEXT and not is_wide_text:
            raise signatures.build_format_error(path, file_format, self.name, SUPPORTED)
        validate_unpacked_size(path, limits.MAX_TEXT_BYTES)
