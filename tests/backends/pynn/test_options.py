"""The options of `setup()`, and the delay bounds that follow from them."""

import warnings

import pytest

import snnexp.backends.numba as sim
from snnexp.errors import InputError


def test_options_of_other_simulators_are_ignored_silently():
    options = {"quit_on_end": False, "use_cvode": True, "t_flush": 10.0, "target": "numpy"}
    with warnings.catch_warnings(action="error"):
        sim.setup(timestep=0.2, spike_precision="on_grid", rng_seeds=[7, 8], **options)
    assert (sim.get_time_step(), sim.simulator.state.network.seed) == (0.2, 7)


@pytest.mark.parametrize("options", [{"calibration_file": "a"}, {"spike_precision": "off_grid"}])
def test_unknown_option_and_off_grid_timing_warn(options):
    with pytest.warns(UserWarning, match=f"ignores .*{next(iter(options))}"):
        sim.setup(**options)


@pytest.mark.parametrize("name", ["dt", "time_step", "timeStep", "maxdelay", "thread", "precison"])
def test_misspelled_option_is_rejected(name):
    with pytest.raises(InputError, match=f"Unknown option of setup\\(\\) '{name}'"):
        sim.setup(**{name: 1})


@pytest.mark.parametrize(
    ("options", "expected"), [({}, (0.3, 4.0)), ({"min_delay": 0.2, "max_delay": 9.0}, (0.2, 9.0))]
)
def test_automatic_delay_bounds_follow_projections(options, expected):
    sim.setup(timestep=0.1, **options)
    cells = sim.Population(2, sim.IF_curr_exp())
    for delay in (2.0, 0.3):
        synapse = sim.StaticSynapse(delay=delay)
        projection = sim.Projection(cells, cells, sim.AllToAllConnector(), synapse)
    projection[0].delay = 4.0
    assert (sim.get_min_delay(), sim.get_max_delay()) == expected
