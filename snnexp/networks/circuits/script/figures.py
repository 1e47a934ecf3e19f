"""A Matplotlib backend whose `show()` saves the open figures instead of blocking."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path

import matplotlib
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

BACKEND_NAME = f"module://{__name__}"

# The output directory, and the numbers of the figures that were open before the script.
_target: ContextVar[tuple[Path, list[int]] | None] = ContextVar("target", default=None)


class FigureManager(FigureManagerBase):
    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        if block or (block is None and not matplotlib.is_interactive()):
            _save_figures()  # otherwise the script continues to draw on them


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager


@contextmanager
def save_figures_to(directory: Path) -> Iterator[None]:
    """Save the figures that the block shows or leaves open, and restore Matplotlib's settings."""
    pyplot, backend = (
        sys.modules.get("matplotlib.pyplot"),
        matplotlib.get_backend(auto_select=False),
    )
    token = _target.set((directory, pyplot.get_fignums() if pyplot else []))
    try:
        with matplotlib.rc_context():
            matplotlib.use(BACKEND_NAME)
            try:
                yield
            finally:
                _save_figures()
    finally:
        _target.reset(token)
        matplotlib.use(backend or "agg")


def _save_figures() -> None:
    pyplot, target = sys.modules.get("matplotlib.pyplot"), _target.get()
    if not pyplot or not target:
        return
    directory, earlier_numbers = target
    for number in pyplot.get_fignums():
        if number not in earlier_numbers:
            figure = pyplot.figure(number)
            pyplot.close(figure)
            paths = (directory / f"figure_{index}.png" for index in count(1))
            figure.savefig(next(path for path in paths if not path.exists()))
