"""A report as an object for a Python session or a notebook."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any, Self

import neo
from matplotlib.figure import Figure

from snnexp.report.html import Page
from snnexp.report.style import FigureCall
from snnexp.utils.io import write_text

# The frame isolates the page's style from the notebook's, and `sandbox` disables scripts.
FRAME = (
    '<iframe sandbox title="snnexp report" srcdoc="{}" '
    'style="width: 100%; height: 640px; border: 1px solid #dde3ea; resize: vertical"></iframe>'
)
BASE = '<head><base href="about:srcdoc">'  # otherwise a link to a section loads the notebook


@dataclass(repr=False)
class ReportView:
    """A report that a notebook displays inline, with its metrics, figures and recordings."""

    title: str
    html: str
    """The self-contained page."""
    metrics: dict[str, Any]
    """The contents of metrics.json."""
    _load_figure_calls: Callable[[], Mapping[str, FigureCall]]
    _build_block: Callable[[int | None], neo.Block]

    @classmethod
    def from_page(
        cls, page: Page, metrics: dict[str, Any], build_block: Callable[[int | None], neo.Block]
    ) -> Self:
        """Return the view of `page`. `build_block` takes the `max_neurons` of `to_neo`."""
        return cls(page.title, page.render_html(), metrics, page.get_figure_calls, build_block)

    def plot(self) -> dict[str, Figure]:
        """Return new Matplotlib figures, by the names of the SVG files in figures/."""
        return {name: call.draw_figure() for name, call in self._load_figure_calls().items()}

    def to_neo(self, max_neurons: int | None = None) -> neo.Block:
        """Return the recorded spikes and voltages, as `load_recordings` does."""
        return self._build_block(max_neurons)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to the HTML file `path`."""
        write_text(Path(path).expanduser(), self.html)

    def __repr__(self) -> str:
        return f"<ReportView: {self.title}>"

    def _repr_html_(self) -> str:
        return FRAME.format(escape(self.html.replace("<head>", BASE, 1)))
