"""Reading the tables of a results page, so that a study can keep rows that it does not measure."""

from itertools import groupby

from experiments.common import RESULTS


def read_table(page: str, column: str) -> list[dict[str, str]]:
    """Return the rows of the last table in results/PAGE.md that has `column`, if there is one."""
    path, rows = RESULTS / f"{page}.md", []
    lines = path.read_text().splitlines() if path.exists() else []
    for is_table, block in groupby(lines, lambda line: line.startswith("|")):
        header, *body = ([cell.strip() for cell in line.split("|")[1:-1]] for line in block)
        if is_table and column in header:
            rows = [dict(zip(header, cells, strict=True)) for cells in body[1:]]
    return rows


def read_figure(name: str) -> str:
    return (RESULTS / f"{name}.svg").read_text()
