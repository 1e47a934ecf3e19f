"""Notes: warnings of the `snnexp` logger, printed to stderr and collected for the report."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class _TerminalHandler(logging.Handler):
    """Write to the current `sys.stderr`, which sweep jobs redirect."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"note: {record.getMessage()}", file=sys.stderr)


logger, _handler = logging.getLogger("snnexp"), _TerminalHandler(logging.WARNING)
logger.addHandler(_handler)
logger.setLevel(logging.WARNING)
logger.propagate = False  # a root handler would print each note again


@contextmanager
def collect_notes(muted: bool = False) -> Iterator[list[str]]:
    """Yield a list of the distinct notes that the block logs. If `muted`, none is printed."""
    notes: list[str] = []

    def collect_record(record: logging.LogRecord) -> bool:
        if is_new := record.getMessage() not in notes:
            notes.append(record.getMessage())
        return is_new and not muted

    _handler.filters.insert(0, collect_record)  # the innermost block filters first
    try:
        yield notes
    finally:
        _handler.removeFilter(collect_record)


def format_values(values: Iterable[object], limit: int = 8) -> str:
    """Return the first `limit` values, quoted, and the number of remaining values."""
    texts = [repr(str(value)[:60]) for value in values]
    suffix = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + suffix
