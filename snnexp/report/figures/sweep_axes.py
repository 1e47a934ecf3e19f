"""Scales and ticks for the axes of a sweep's figures."""

from math import ceil
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from snnexp.report.style import format_label

MAX_TICKS = 12
MIN_LOG_RATIO = 20  # of the largest to the smallest value
AXIS_CHARACTERS = 64  # of tick labels that fit side by side on a half-page figure


def configure_setting_axis(
    axes: Axes, values: pd.Series, is_log: bool | None = None, width: int = AXIS_CHARACTERS
) -> np.ndarray:
    """Set the label, scale and ticks of the x axis, and return the position of each of `values`.

    `is_log` is the scale of a searched range; with None, the values decide it and may be the ticks.
    `width` is the length of the axis in characters.
    """
    levels = get_levels(values)
    axes.set_xlabel(format_label(values.name, width))
    if not is_numeric(values):
        set_category_ticks(axes.xaxis, levels, width)
        axes.set_xlim(-0.5, len(levels) - 0.5)
        return values.map({level: index for index, level in enumerate(levels)}).to_numpy(float)
    has_level_ticks = is_log is None
    is_log = spans_decades(np.array(levels, float)) if is_log is None else is_log
    is_integer = all(isinstance(level, Integral) for level in levels)
    if is_log:
        axes.set_xscale("log")
    set_number_ticks(axes.xaxis, levels[0], levels[-1], is_integer, max(width // 11, 3))
    labels, positions = list(map(format_level, levels)), np.array(levels, float)
    positions = np.log(positions) if is_log else positions
    label_fraction = (max(map(len, labels)) + 1) / width
    if has_level_ticks and np.all(np.diff(positions) >= label_fraction * np.ptp(positions)):
        axes.set_xticks(levels, labels)
    return values.to_numpy(float)


def set_number_ticks(
    axis: Axis, low: float, high: float, is_integer: bool = False, max_count: int = 6
) -> None:
    """Choose round ticks for data from `low` to `high`, on a linear or a logarithmic axis."""
    decades = np.log10(high / low) if axis.get_scale() == "log" else 0
    if decades >= 1:
        steps: tuple[int, ...] = (1, 2, 5) if 3 * decades <= max_count + 1 else (1, 3)
        steps = steps if 2 * decades <= max_count + 1 else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=max_count + 3))
    else:
        steps = (1, 2, 5, 10)
        axis.set_major_locator(MaxNLocator(max_count, steps=steps, integer=is_integer))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: format_tick(value))


def set_category_ticks(axis: Axis, levels: list[Any], width: int | None = None) -> None:
    """Label the positions 0, 1, ... The labels are rotated if they exceed `width` characters."""
    step = ceil(len(levels) / MAX_TICKS)
    labels = [format_level(level) for level in levels[::step]]
    is_crowded = width and len(labels) * (max(map(len, labels)) + 1) > width
    rotation: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(range(0, len(levels), step), labels, **(rotation if is_crowded else {}))


def format_tick(value: float) -> str:
    """Return a short label for a round number, such as 0.005, 1500 or 25M."""
    for suffix, unit in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= max(unit, 1e4):
            return f"{value / unit:g}{suffix}"
    return f"{value:zg}"


def format_level(level: Any) -> str:
    """Return the label of one value of a setting."""
    return format_tick(level) if isinstance(level, float) else format_label(level, 20)


def spans_decades(values: np.ndarray) -> bool:
    """Return whether `values` suit a logarithmic axis."""
    return bool(values.min() > 0 and values.max() >= MIN_LOG_RATIO * values.min())


def get_levels(values: pd.Series) -> list[Any]:
    """Return the distinct values: numbers in ascending order, others in their first order."""
    return sorted(set(values)) if is_numeric(values) else list(dict.fromkeys(values))


def is_numeric(values: pd.Series) -> bool:
    """Return whether all `values` are finite numbers."""
    return all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)
