"""LaTeX tables that need no package. All text is escaped."""

import re
from typing import Any

from snnexp.report.html import Table, format_cell

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # special after \\, ! or ?
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"\N{EN DASH}": "--"}
)


def escape_latex(value: Any) -> str:
    """Return LaTeX that prints the table cell `value` on one line."""
    text = "".join(c if c.isprintable() else " " for c in format_cell(value))
    return "-{}".join(part.translate(_ESCAPES) for part in re.split(r"-(?=-)", text))


def format_latex_table(table: Table, text_column_count: int) -> str:
    """Return a `table` environment. The first `text_column_count` columns are left-aligned."""
    assert isinstance(table.rows, list)
    names = list(table.rows[0])
    header, *lines = (
        f"{' & '.join(map(escape_latex, cells))} \\\\"
        for cells in (names, *([row[name] for name in names] for row in table.rows))
    )
    columns = "l" * text_column_count + "r" * (len(names) - text_column_count)
    return "\n".join(
        [
            *(r"\begin{table}", r"\centering", rf"\caption{{{escape_latex(table.caption)}}}"),
            *(r"\footnotesize\setlength{\tabcolsep}{4pt}", rf"\begin{{tabular}}{{{columns}}}"),
            *(r"\hline", header, r"\hline", *lines, r"\hline"),
            *(r"\end{tabular}", r"\end{table}", ""),
        ]
    )
