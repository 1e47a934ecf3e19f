"""Self-contained HTML pages with sections of text, tables and figures. All text is escaped."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from math import isnan
from numbers import Integral, Real
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

HALF_PAGE_POINTS = 400


class Table(NamedTuple):
    """A table, given as one dict per row or as one dict of names and values."""

    rows: dict[str, Any] | list[dict[str, Any]]
    caption: str = ""


class Picture(NamedTuple):
    """A figure. `name` is its file stem, and `svg` comes from a `create_figure` function."""

    name: str
    svg: str
    caption: str
    pdf: bytes | None = None

    @property
    def is_wide(self) -> bool:
        """Whether the figure needs the full page width."""
        return float(re.findall(r'width="([\d.]+)pt"', self.svg)[0]) > HALF_PAGE_POINTS


class Card(NamedTuple):
    """A headline value."""

    label: str
    value: str
    detail: str = ""


class Note(NamedTuple):
    """A highlighted message: amber if `problem` is true, otherwise green."""

    title: str
    text: str = ""
    problem: bool = True


class Listing(NamedTuple):
    """Preformatted text in a collapsed element."""

    title: str
    text: str


Block = str | Table | Picture | Card | Note | Listing


class Page(NamedTuple):
    """A page with `sections` by heading. The heading "" and empty sections are not shown."""

    title: str
    sections: Mapping[str, Sequence[Block]]
    subtitle: str = ""

    def render_html(self) -> str:
        """Return the HTML document, with all figures embedded."""
        return _TEMPLATES.get_template("page.html.jinja").render(self._asdict())

    def get_pictures(self) -> list[Picture]:
        """Return the figures of all sections."""
        return [b for blocks in self.sections.values() for b in blocks if isinstance(b, Picture)]

    def get_figure_calls(self) -> dict[str, Any]:
        """Return the `FigureCall` of each figure that has one, by name."""
        return {p.name: p.svg.call for p in self.get_pictures() if hasattr(p.svg, "call")}


def format_cell(value: Any) -> str:
    """Format a table cell. Strings are unchanged, and None and NaN become a dash."""
    if value is None or (isinstance(value, Real) and isnan(value)):
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return f"{float(value):,.0f}" if abs(float(value)) >= 1000 else f"{float(value):.4g}"
    return str(value)


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage with one decimal, or NaN as a dash."""
    return format_cell(None) if isnan(fraction) else f"{fraction:.1%}"


_TEMPLATES = Environment(loader=PackageLoader("snnexp.report", "."), autoescape=True)
_TEMPLATES.undefined = StrictUndefined
_TEMPLATES.trim_blocks = _TEMPLATES.lstrip_blocks = True
_TEMPLATES.filters |= {
    "cell": format_cell,
    "columns": lambda rows: list(dict.fromkeys(key for row in rows for key in row)),
    "kind": lambda block: type(block).__name__,
    "base64": lambda text: b64encode(text.encode()).decode(),
}
