"""The Matplotlib style of all figures."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

from cycler import cycler
from matplotlib import rc_context, style
from matplotlib.axis import Axis
from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

HALF, FULL = 5.2, 10.8  # inches: half and full page width
BLUE, ORANGE, GREEN, PURPLE, GREY = "#1f5fa8", "#d55e00", "#009e73", "#a05aa5", "#8793a0"
COLOURS = [BLUE, ORANGE, GREEN, PURPLE, "#8c6d1f", "#2a9fd6", "#c2185b", GREY]
SHADE = "#eef2f6"

_STYLE: dict[str, Any] = {
    "figure.figsize": (HALF, 3.2),
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers reject the default, Type 3
    "savefig.dpi": 200,  # for rasterized elements
    "svg.fonttype": "none",  # keep text as text, so that the browser's fonts render any script
    "svg.hashsalt": "snnexp",
    "text.parse_math": False,  # a class name may contain $
}


class VectorFigure(NamedTuple):
    """One figure in two formats."""

    svg: str
    pdf: bytes


FIGURE_FUNCTIONS: dict[str, Callable[..., Figure]] = {}  # those of this package, by name


class FigureCall(NamedTuple):
    """A key of `FIGURE_FUNCTIONS` and its arguments, from which a figure can be drawn again."""

    function: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def draw_figure(self) -> Figure:
        """Return a new figure in the report's style."""
        with _apply_style():
            figure = FIGURE_FUNCTIONS[self.function](*self.args, **self.kwargs)
            figure.draw_without_rendering()  # creates the ticks while the style applies
        return figure


class Svg(str):
    """SVG text that records the call which drew it."""

    call: FigureCall


def create_figure(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    """Decorate a function that returns a `Figure`: apply the style, and return SVG text.

    In this package, its arguments are stored in figures.npz, so they must be small and plain data.
    """
    if is_registered := draw.__module__.startswith(f"{__package__}."):
        FIGURE_FUNCTIONS[draw.__name__] = draw

    @wraps(draw)
    def render_svg(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        with _apply_style():
            text = _format_svg(draw(*args, **kwargs))
        if not is_registered:
            return text
        svg = Svg(text)
        svg.call = FigureCall(draw.__name__, args, kwargs)
        return svg

    return render_svg


def create_vector_figure(draw: Callable[Arguments, Figure]) -> Callable[Arguments, VectorFigure]:
    """Like `create_figure`, but return both SVG and PDF."""

    @wraps(draw)
    def render(*args: Arguments.args, **kwargs: Arguments.kwargs) -> VectorFigure:
        with _apply_style():
            figure, pdf = draw(*args, **kwargs), io.BytesIO()
            svg = _format_svg(figure)
            with rc_context({"figure.constrained_layout.use": False}):
                figure.set_layout_engine(None)  # keeps the layout, which is slow to compute
                figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return VectorFigure(svg, pdf.getvalue())

    return render


@contextmanager
def _apply_style() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser renders the glyph
        yield


def _format_svg(figure: Figure) -> str:
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def format_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with plain numbers, because the style disables mathtext."""
    low, high = axis.get_view_interval()
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("{x:g}" if high < 10 * low else "")


def format_label(name: object, length: int = 16) -> str:
    """Return `name` as one line of at most `length` printable characters, for use as a label."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    tail = length // 3  # names often differ only at their ends
    return text if len(text) <= length else f"{text[: length - 1 - tail]}…{text[-tail:]}"
