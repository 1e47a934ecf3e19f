"""Text formats that declare their columns, as rows of text: ARFF and LIBSVM."""

import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path

from snnexp.datasets import limits
from snnexp.datasets.notes import logger
from snnexp.datasets.tabular.rows import Row, TypedRows, read_lines
from snnexp.errors import InputError

LIBSVM_SUFFIXES = (".libsvm", ".svm", ".svmlight")
LIBSVM_LABEL = "label"

_LIBSVM_LINE = re.compile(r"\s*[-+\d.,;eE]+(\s+qid:\d+)?(\s+\d+:[-+\w.]+)+\s*(#.*\s*)?")
_ARFF_KEYWORD = re.compile(r"\s*(@relation|@attribute)\s+", re.IGNORECASE)
_ARFF_TYPE = re.compile(
    r"""(@attribute (?:'.*?'|".*?"|[^\s{]+))"""
    r"(?:\s*(\{.*\})|\s+(?:numeric|real|integer|string|date)\b)",
    re.IGNORECASE,
)


def is_arff(preview: list[str]) -> bool:
    """Return whether the lines `preview` start an ARFF file."""
    lines = (line.strip().lower() for line in preview)
    return next((line for line in lines if line[:1] not in "%"), "").startswith("@relation")


def is_libsvm(preview: list[str]) -> bool:
    """Return whether most of the lines `preview` have the form LABEL INDEX:VALUE ..."""
    lines = [line for line in preview if len(line.split(None, 1)) > 1 and line[0] != "#"]
    return 2 * sum(bool(_LIBSVM_LINE.fullmatch(line)) for line in lines) > len(lines)


def read_arff_rows(path: Path, encoding: str) -> TypedRows:
    """Read dense or sparse ARFF. A nominal attribute is categorical even if it has numbers."""
    import arff

    line_number = 0

    def iterate_lines() -> Iterator[str]:
        nonlocal line_number
        for line_number, line in enumerate(read_lines(path, encoding), 1):  # noqa: B007
            yield _normalize_declaration(line) if "@" in line else line.strip()

    def iterate_rows(rows: Iterable[list[str | None]]) -> Iterator[Row]:
        try:
            for values in rows:
                yield line_number, ["?" if value is None else value for value in values]
        except arff.ArffException as error:
            raise build_error(error) from None

    def build_error(error: Exception) -> InputError:
        reasons = {
            arff.BadDataFormat: "the values do not match the attributes",
            arff.BadNominalValue: "a value is not among those that its attribute declares",
            arff.BadAttributeName: "an attribute name is repeated",
            arff.BadAttributeType: "the attribute type is unsupported",
        }
        reason = reasons.get(type(error), "the syntax is invalid")
        return InputError(f"{path}, line {line_number} cannot be read as ARFF: {reason}.")

    try:
        content = arff.load(iterate_lines(), return_type=arff.DENSE_GEN)
    except InputError:
        raise
    except (arff.ArffException, ValueError, IndexError) as error:
        raise build_error(error) from None
    names = [name for name, _ in content["attributes"]]
    # Sparse rows are far smaller than their values, so the file size is no bound.
    row_count = sum(line.lstrip()[:1] not in "%@" for line in read_lines(path, encoding))
    limits.validate_array_size(path, row_count, len(names), 8, "Use a subset.")
    nominal = [name for name, kind in content["attributes"] if isinstance(kind, list)]
    return TypedRows(chain([(line_number, names)], iterate_rows(content["data"])), nominal)


def _normalize_declaration(line: str) -> str:
    """Declare numbers and dates as strings: liac-arff truncates integers, and has no dates."""
    if not (keyword := _ARFF_KEYWORD.match(line)):
        return line.strip()
    if keyword[1].lower() == "@relation":
        return "@relation data"  # unused, and often unquoted
    line = f"@attribute {line[keyword.end() :].strip()}"
    if not (match := _ARFF_TYPE.match(line)):
        return line
    return f"{match[1]} {match[2] or 'string'}"


def read_libsvm_rows(path: Path, encoding: str, expected_names: Collection[str]) -> TypedRows:
    """Read the column "label", and a column per index up to the last in use or expected."""
    from sklearn.datasets import load_svmlight_file

    text = io.BytesIO()
    for line in read_lines(path, encoding):
        # UCI's gas sensor files append ";CONCENTRATION" to the label.
        label, separator, rest = line.strip().partition(" ")
        if ";" in label and not label.startswith("#"):
            if not text.tell():
                logger.warning("The value after the ';' of each label is left out.")
            label = label.partition(";")[0]
        text.write(f"{label}{separator}{rest}\n".encode())
    text.seek(0)
    try:
        X, y = load_svmlight_file(text, zero_based=True)  # so that indices stay as written
    except (ValueError, OverflowError) as error:
        line_number = text.getvalue().count(b"\n", 0, text.tell())
        is_overflow = isinstance(error, OverflowError)
        reason = f"an index exceeds the limit of {limits.MAX_FEATURES:,}" if is_overflow else error
        raise InputError(
            f"{path}, line {line_number} cannot be read as LIBSVM: {str(reason).rstrip('.')}. "
            "Expected one numeric label, then INDEX:VALUE pairs in increasing order."
        ) from None
    indices = [int(name) for name in expected_names if name.isdecimal()]
    first = int(min(X.indices.min(initial=1), *indices, 1))
    stop = max(X.shape[1], max(indices, default=0) + 1)
    limits.validate_array_size(path, len(y), stop - first, 8, "Use fewer features or samples.")

    def iterate_rows() -> Iterator[Row]:
        yield 1, [LIBSVM_LABEL, *map(str, range(first, stop))]
        for row, label in enumerate(y.tolist()):
            cells = [repr(label).removesuffix(".0")] + ["0"] * (stop - first)
            entries = slice(X.indptr[row], X.indptr[row + 1])
            columns = (X.indices[entries] + 1 - first).tolist()
            for column, value in zip(columns, X.data[entries].tolist(), strict=True):
                cells[column] = repr(value)
            yield row + 1, cells

    return TypedRows(iterate_rows())
