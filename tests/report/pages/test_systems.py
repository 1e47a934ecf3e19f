import numpy as np
import pytest

from snnexp import networks
from snnexp.datasets import Grasps
from snnexp.networks.system import Curve, Plot, Result
from snnexp.report.pages.systems import add_figures

COUNTS = np.random.default_rng(0).poisson(0.1, (400, 2, 2, 2))
CASES = [
    ("Synfire", {"n_groups": 2, "sizes": [90], "spreads": [0], "trials": 1}, "state_space"),
    ("Window", {"reach": 4.0}, "window"),
    ("RateTable", {}, "rates"),
    ("Conditioning", {"pairings": 2, "tests": 1}, "acquisition weights"),
    ("RewardedPatterns", {"trials": 3, "test_trials": 2}, "learning turnover weights"),
    (
        "Masquelier",
        {"seconds": 3, "n_afferents": 50},
        "latency weights potential_start potential_end volley",
    ),
    ("LiquidForecast", {}, "error busiest_window"),
    ("Braitenberg", {"episodes": 1, "time_limit": 100.0}, "paths"),
    ("LaneFollower", {"episodes": 1, "time_limit": 100.0}, "offset camera"),
    ("Grasp", {"episodes": 1, "duration": 500.0, "ball": 0.03}, "closure weights"),
]


@pytest.mark.parametrize(("name", "settings", "expected"), CASES)
def test_built_in_network_has_expected_figures(name, settings, expected):
    network = getattr(networks, name)(backend="numba", **settings)
    data = {"LiquidForecast": (COUNTS, 1.0), "Grasp": Grasps(per_grasp=5).load()}.get(name)
    result = add_figures(network, network.run(data))
    assert [figure.name for figure in result.figures] == expected.split()
    assert (result.trajectory is not None) == isinstance(network, networks.ClosedLoop)
    assert bool(result.tables) == (name in ("Synfire", "LiquidForecast", "LaneFollower", "Grasp"))


def test_subclass_keeps_built_in_figures_and_appends_its_own():
    class Extended(networks.nef.Transformation, abstract=True):
        def measure(self, data):
            plot = Plot("custom", "", "x", "y", {"line": Curve(np.arange(2), np.arange(2))})
            return super().measure(data)._replace(figures=[plot])

    network = Extended(backend="numba", n_neurons=10, duration=20.0)
    names = [figure.name for figure in add_figures(network, network.run()).figures]
    assert names == ["output", "tuning_curves", "distortion", "custom"]


def test_result_constructed_by_subclass_gets_no_built_in_figures():
    result = add_figures(networks.Braitenberg(), Result("", {"success": 1.0}))
    assert (result.figures, result.tables, result.trajectory) == ([], {}, None)
