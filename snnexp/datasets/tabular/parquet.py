"""Parquet files as rows of text.

They are read with DuckDB. Pandas imports PyArrow whenever that is installed, which would slow the
start of every command.
"""

import glob
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snnexp.datasets import limits
from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.tabular.rows import BATCH_CELLS, Row, TypedRows
from snnexp.errors import InputError, import_extra

_CONFIG = {"threads": 1, "autoinstall_known_extensions": False, "temp_directory": ""}
_SOURCE = "read_parquet($path, hive_partitioning = false)"
_NON_SCALAR_TYPE = re.compile(r"[][]|STRUCT|MAP|UNION|BLOB")


def read_parquet_rows(path: Path) -> TypedRows:
    """Read the columns of scalars. Rows are numbered as the lines of a CSV export."""
    limits.validate_file_size(path, limits.MAX_ARRAY_BYTES)
    with _connect(path) as query:
        types = {name: kind for name, kind, *_ in query(f"DESCRIBE FROM {_SOURCE}").fetchall()}
        names = [name for name in types if not _NON_SCALAR_TYPE.search(types[name])]
        if others := format_values(sorted(types.keys() - names)):
            logger.warning(f"Left out, as lists, records or bytes: {others}.")
        if not (names := [name for name in names if not name.startswith("__index_level_")]):
            raise InputError(f"{path} has no column of numbers or text.")
        [(row_count,)] = query(f"SELECT count(*) FROM {_SOURCE}").fetchall()
        limits.validate_array_size(path, row_count, len(names), 8, "Use a subset.")
        _validate_text_size(path, query, [name for name in names if types[name] == "VARCHAR"])
        categorical = _find_pandas_categories(query)
    return TypedRows(_iterate_rows(path, names), categorical)


def _iterate_rows(path: Path, names: list[str]) -> Iterator[Row]:
    yield 1, names
    cells = ", ".join(f"coalesce({_quote_name(name)}::VARCHAR, '')" for name in names)
    with _connect(path) as query:
        result, line = query(f"SELECT {cells} FROM {_SOURCE}"), 2
        while batch := result.fetchmany(max(BATCH_CELLS // len(names), 1)):
            yield from enumerate(map(list, batch), line)
            line += len(batch)


def _validate_text_size(path: Path, query: Any, text_names: list[str]) -> None:
    """Validate the declared size of the pages, then that of strings, which may be stored once."""
    sql = "SELECT coalesce(sum(total_uncompressed_size), 0) FROM parquet_metadata($path)"
    limits.validate_array_size(path, 1, 1, query(sql).fetchone()[0], "Use a subset.")
    sums = ", ".join(f"coalesce(sum(strlen({_quote_name(name)})), 0)" for name in text_names)
    if sums and sum(query(f"SELECT {sums} FROM {_SOURCE}").fetchone()) > limits.MAX_TEXT_BYTES:
        limit = f"{limits.MAX_TEXT_BYTES / 1e6:,.0f} MB"
        raise InputError(f"The text in {path} exceeds the limit of {limit}. Use a subset.")


def _find_pandas_categories(query: Any) -> list[str]:
    """Return the columns that had the type `category` in pandas, which Parquet itself lacks."""
    metadata = dict(query("SELECT key, value FROM parquet_kv_metadata($path)").fetchall())
    try:
        columns = json.loads(metadata[b"pandas"])["columns"]
        return [str(c["name"]) for c in columns if c["pandas_type"] == "categorical"]
    except (LookupError, TypeError, ValueError):
        return []


@contextmanager
def _connect(path: Path) -> Iterator[Any]:
    """Yield a function that runs an SQL query, in which $path is the file."""
    duckdb = import_extra("duckdb", "parquet")
    parameters = {"path": glob.escape(str(path.absolute()))}
    try:
        with duckdb.connect(config=_CONFIG) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield lambda sql: connection.execute(sql, parameters)
    except duckdb.Error as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{path} cannot be read as Parquet: {reason}.") from None


def _quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
