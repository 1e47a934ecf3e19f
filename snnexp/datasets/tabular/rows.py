"""Delimited text and workbooks as rows of text with line numbers.

`pandas.read_csv` is not used: it pads a truncated row without an error, and drops line numbers.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from snnexp.datasets.compression import open_unpacked
from snnexp.datasets.limits import (
    MAX_TEXT_BYTES,
    MAX_WORKBOOK_BYTES,
    validate_file_size,
    validate_zip_size,
)
from snnexp.datasets.notes import logger
from snnexp.errors import InputError, build_unknown_name_error

Row = tuple[int, list[str]]  # a one-based line number and the cells of that line

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PREVIEW_LINES = 100  # searched for the delimiter and the header
BATCH_CELLS = 100_000

_NUMBER_WORD = re.compile(r"(?<!\S)[-+]?\d*[.,]?\d+(e[-+]?\d+)?(?!\S)", re.IGNORECASE)


class TypedRows(NamedTuple):
    """Rows of which the first holds the column names, and the columns that are categorical."""

    rows: Iterator[Row]
    categorical: Collection[str] = ()


def read_text_rows(path: Path, encoding: str, delimiter: str) -> Iterator[Row]:
    """Yield every row, including blank lines. `delimiter` is a key of `DELIMITERS`."""
    lines, line = read_lines(path, encoding), 1
    if delimiter == "space":
        # numpy.savetxt starts its header with "# ".
        lines = (text.replace("\t", " ").strip().removeprefix("# ") for text in lines)
    reader = csv.reader(lines, delimiter=DELIMITERS[delimiter], skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote is unmatched ({error}).") from None


def detect_delimiter(path: Path, encoding: str) -> str:
    """Return the name of the delimiter that splits the most lines into equally many cells.

    A comma loses a tie, since it may be a decimal separator.
    """
    preview = islice(read_lines(path, encoding), PREVIEW_LINES)
    lines = [re.sub(r'"[^"]*"', "_", line) for line in preview if line.strip()]

    def count_consistent_lines(name: str) -> int:
        counts = (line.count(DELIMITERS[name]) for line in lines)
        return max(Counter(filter(None, counts)).values(), default=0)

    best = max(["tab", "semicolon", "pipe", "comma"], key=count_consistent_lines)
    if best == "tab" and count_consistent_lines(best):  # runs of tabs may only align the columns
        word_counts = Counter(len(line.split()) for line in lines if "\t" in line)
        is_aligned = max(word_counts.values()) > count_consistent_lines(best)
        rows = [line.strip().split("\t") for line in lines if "\t" in line]
        is_mixed = all(len(_NUMBER_WORD.findall(max(row, key=len))) > 1 for row in rows)
        return "space" if is_aligned or is_mixed else "tab"
    if 2 * sum(map(_is_space_separated, lines)) > len(lines):
        return "space"
    return best if count_consistent_lines(best) else "comma"


def _is_space_separated(line: str) -> bool:
    """Return whether `line` has several words with a number, and no other delimiter."""
    words, number_count = _NUMBER_WORD.subn("_", line)
    return number_count > 0 and len(words.split(None, 1)) > 1 and not re.search("[,;|]", words)


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the lines of a text file, which may be compressed, with their line endings."""
    try:
        with open_unpacked(path) as stream, io.TextIOWrapper(stream, encoding, newline="") as file:
            yield from file
    except LookupError:
        raise InputError(f"dataset.encoding '{encoding}' is not a text encoding.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or set its "
            "encoding, such as dataset.encoding=cp1252 or dataset.encoding=utf-16."
        ) from None


def read_sheet_rows(path: Path, sheet_name: str | None) -> Iterator[Row]:
    """Yield the rows of the sheet `sheet_name`, or of the largest sheet if it is None."""
    from python_calamine import CalamineError, CalamineWorkbook

    validate_file_size(path, MAX_WORKBOOK_BYTES)
    validate_zip_size(path, MAX_TEXT_BYTES)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet_name not in (None, *book.sheet_names):
                raise build_unknown_name_error("sheet", sheet_name, book.sheet_names)
            names = book.sheet_names if sheet_name is None else [sheet_name]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheet = max(sheets, key=lambda s: s.height * s.width)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from error
    if len(names) > 1:
        logger.warning(f"Reading the largest sheet, '{sheet.name}'. dataset.sheet selects another.")
    for line, cells in enumerate(sheet.to_python(skip_empty_area=False), start=1):
        yield line, [str(c).removesuffix(".0") if type(c) is float else str(c) for c in cells]
