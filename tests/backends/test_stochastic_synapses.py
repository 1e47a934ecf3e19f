"""Stochastic synapses against the closed forms of their release statistics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyNN.errors import ConnectionError

SPIKE_TIMES = [2.0, 5.0, 6.0, 16.0, 19.0]
DYNAMICS = {"U": 0.3, "tau_rec": 8.0, "tau_facil": 6.0}
MODELS = {
    "SimpleStochasticSynapse": {"p": 0.3},
    "StochasticTsodyksMarkramSynapse": DYNAMICS,
    "MultiQuantalSynapse": DYNAMICS | {"n": 4},
}
TARGET_COUNT = 1000


def build_network(sim, model, parameters, spike_times=SPIKE_TIMES, **options):
    """Return synapses of 1 mV onto cells without leak, whose potential counts the releases."""
    sim.setup(timestep=1.0, **options)
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=spike_times))
    cell_type = sim.IF_curr_delta(tau_m=1e12, v_rest=0.0, v_thresh=1e6)
    cells = sim.Population(TARGET_COUNT, cell_type, initial_values={"v": 0.0})
    cells.record("v")
    synapse = getattr(sim, model)(weight=1.0, delay=1.0, **parameters)
    return cells, sim.Projection(source, cells, sim.AllToAllConnector(), synapse)


def get_release_counts(cells, spike_times=SPIKE_TIMES):
    """Return one row per spike and one column per synapse."""
    potentials = cells.get_data().segments[-1].analogsignals[0].magnitude
    return np.diff(potentials, axis=0)[np.array(spike_times, int)].round(3)


def compute_release_probabilities(U, tau_rec, tau_facil, n=1):
    """Return the probability per site at each spike (Maass and Markram 2002)."""
    use, resources, probabilities = U, 1.0, [U]
    for interval in np.diff(SPIKE_TIMES):
        resources = 1 + (resources * (1 - use) - 1) * np.exp(-interval / tau_rec)
        use = U + use * (1 - U) * np.exp(-interval / tau_facil)
        probabilities.append(use * resources)
    return np.array(probabilities)


@pytest.mark.parametrize("model", MODELS)
def test_release_counts_are_binomial(sim, model):
    parameters = MODELS[model]
    cells, _ = build_network(sim, model, parameters)
    sim.run(22)
    counts, site_count = get_release_counts(cells), parameters.get("n", 1)
    probabilities = parameters.get("p") or compute_release_probabilities(**parameters)
    variances = site_count * probabilities * (1 - probabilities)
    errors = counts.mean(axis=1) - site_count * probabilities
    assert (np.abs(errors) < 4 * np.sqrt(variances / TARGET_COUNT)).all()
    assert_allclose(counts.var(axis=1), variances, rtol=0.2)
    assert set(counts.ravel()) == set(range(site_count + 1))
    correlation = np.corrcoef(counts[1], counts[2])[0, 1]
    assert abs(correlation) < 0.12 if "p" in parameters else correlation < -0.2  # depletion


def test_parameters_and_initial_state_vary_by_synapse(sim):
    site_counts = 1 + np.arange(TARGET_COUNT)[None] % 5
    parameters = {"U": 1.0, "tau_rec": 1e-3, "n": site_counts}
    cells, projection = build_network(sim, "MultiQuantalSynapse", parameters)
    projection.initialize(a=site_counts - 1)
    sim.run(22)
    assert_array_equal(get_release_counts(cells)[:2], [site_counts[0] - 1, site_counts[0]])
    assert_array_equal(projection.get("n", "array"), site_counts)


@pytest.mark.parametrize("model", MODELS)
def test_weight_change_scales_the_releases_of_the_last_step(sim, model):
    cells, _ = build_network(sim, model, MODELS[model])
    sim.run(22)
    expected = get_release_counts(cells) * [[1], [3], [3], [3], [3]]
    cells, projection = build_network(sim, model, MODELS[model])
    sim.run(5)
    projection.set(weight=3.0)
    sim.run(17)
    assert_array_equal(get_release_counts(cells), expected)


@pytest.mark.parametrize("model", ["SimpleStochasticSynapse", "MultiQuantalSynapse"])
def test_restart_depends_only_on_its_seed(sim, model):
    cells, _ = build_network(sim, model, MODELS[model])
    trials, results = sim.TrialController(), []
    assert trials.is_stochastic
    for seed in (1, 2, 1):
        trials.restart([], seed)
        sim.run(22)
        results.append(get_release_counts(cells))
    assert_array_equal(results[0], results[2])
    assert (results[0] != results[1]).mean() > 0.3


@pytest.mark.parametrize("model", ["SimpleStochasticSynapse", "MultiQuantalSynapse"])
def test_numba_releases_do_not_depend_on_threads(load, model):
    sim, results = load("numba"), []
    for threads in (1, 2):
        cells, _ = build_network(sim, model, MODELS[model], threads=threads)
        sim.run(22)
        results.append(get_release_counts(cells))
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("model", "parameters", "message"),
    [
        ("SimpleStochasticSynapse", {"p": 1.5}, "p must be from 0 to 1"),
        ("MultiQuantalSynapse", {"n": 2.5}, "n must be an integer"),
        ("MultiQuantalSynapse", {"tau_facil": -1.0}, "tau_facil must be at least 0"),
    ],
)
def test_invalid_parameter_is_rejected(load, model, parameters, message):
    with pytest.raises(ConnectionError, match=message):
        build_network(load("numba"), model, parameters)


def test_more_available_sites_than_sites_are_rejected(load):
    _, projection = build_network(load("numba"), "MultiQuantalSynapse", {"n": 2})
    with pytest.raises(ConnectionError, match="must not exceed n"):
        projection.initialize(a=3)
