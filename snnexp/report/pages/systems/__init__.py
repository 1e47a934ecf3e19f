"""The figures and tables of the built-in non-classifier networks, selected by class.

Each builder is a generator that yields `Plot`s, `Images`, a `Trajectory`, or `{caption: rows}`.
"""

from collections.abc import Callable, Iterator
from typing import Any

from snnexp import networks
from snnexp.networks.system import Images, Plot, Result, SpikingSystem, Trajectory
from snnexp.report.pages.systems import dynamics, learning, robots

BUILDERS: dict[type, Callable[[Any, Result], Iterator[Any]]] = {
    networks.Synfire: dynamics.build_synfire_figures,
    networks.NefSystem: dynamics.build_nef_figures,
    networks.LiquidForecast: dynamics.build_forecast_figures,
    networks.Window: learning.build_window_figures,
    networks.RateTable: learning.build_rate_table_figures,
    networks.Conditioning: learning.build_conditioning_figures,
    networks.RewardedPatterns: learning.build_reward_figures,
    networks.Masquelier: learning.build_masquelier_figures,
    networks.Braitenberg: robots.build_braitenberg_figures,
    networks.LaneFollower: robots.build_lane_figures,
    networks.Grasp: robots.build_grasp_figures,
}


def add_figures(system: SpikingSystem, result: Result) -> Result:
    """Return `result` with the figures, tables and trajectory of the built-in base of `system`.

    A result without `details`, such as one that a subclass constructed, is returned unchanged.
    """
    base = next((cls for cls in type(system).__mro__ if cls in BUILDERS), None)
    items = list(BUILDERS[base](system, result)) if base and result.details else []
    tables = {k: rows for item in items if isinstance(item, dict) for k, rows in item.items()}
    return result._replace(
        figures=[*(item for item in items if isinstance(item, Plot | Images)), *result.figures],
        tables={**tables, **result.tables},
        trajectory=result.trajectory or next((i for i in items if isinstance(i, Trajectory)), None),
    )
