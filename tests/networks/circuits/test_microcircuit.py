from unittest.mock import Mock

import numpy as np
import pytest

from snnexp.backends.choice import Backend
from snnexp.errors import InputError
from snnexp.networks import Microcircuit
from snnexp.networks.circuits.microcircuit import EXTERNAL_INDEGREES, REFERENCE_RATES

SMALL = {"backend": "numba", "neuron_scale": 0.02, "indegree_scale": 0.05, "drive": "poisson"}


def test_full_scale_has_the_published_size():
    network = Microcircuit()
    assert sum(network.sizes) == 77_169
    assert network.synapse_counts.sum() == pytest.approx(298.9e6, abs=0.05e6)
    np.testing.assert_allclose(network.currents, EXTERNAL_INDEGREES * 8 * 0.0878 * 0.0005)


@pytest.mark.parametrize("drive", ["dc", "poisson"])
def test_reduced_indegree_keeps_mean_and_variance_of_the_input(drive):
    def compute_moments(network):
        event_rates = network.synapse_counts * REFERENCE_RATES / np.c_[network.sizes]
        mean = network.currents + (event_rates * network.weights).sum(axis=1) * 0.0005
        if network.drive == "poisson":
            mean += EXTERNAL_INDEGREES * 8 * np.sqrt(network.indegree_scale) * 0.0878 * 0.0005
        return mean, (event_rates * network.weights**2).sum(axis=1)

    actual = compute_moments(Microcircuit(drive=drive, indegree_scale=0.1))
    np.testing.assert_allclose(actual, compute_moments(Microcircuit()), rtol=1e-3)


def test_projections_have_the_specified_counts_weights_and_delays():
    network = Microcircuit(**SMALL)
    with network.session() as sim:
        network.build(sim)
        specs = [spec for spec in sim.simulator.state.network.projections if spec.generated]
        assert [spec.synapse_count for spec in specs] == [
            n for n in network.synapse_counts.flat if n
        ]
        weights, delays = (specs[1].connections.parameters[name] for name in ("weight", "delay"))
    assert weights.mean() == pytest.approx(-4 * 0.0878 / np.sqrt(0.05), rel=0.01)
    assert weights.std() / -weights.mean() == pytest.approx(0.1, rel=0.05)
    assert delays.min() == 0.1
    assert delays.mean() == pytest.approx(0.777, rel=0.01)  # of the truncated normal distribution


@pytest.mark.needs_nest
@pytest.mark.parametrize("model_capacity", [2**27 - 2, 100_000], ids=["one model", "copies"])
def test_nest_and_numba_give_the_same_spikes(monkeypatch, model_capacity):
    from snnexp.backends.nest import kernel

    monkeypatch.setattr(kernel, "MAX_SYNAPSES_PER_MODEL", model_capacity)
    monkeypatch.setattr(kernel, "start_model_generation", Mock(wraps=kernel.start_model_generation))
    settings = {"neuron_scale": 0.002, "duration": 200.0, "transient": 10.0}
    exact = {"name": "numba", "settings": {"precision": "float64"}}
    backends = "nest", Backend.from_config(exact)
    expected, actual = (Microcircuit(**settings | {"backend": b}).run().layers for b in backends)
    assert (kernel.start_model_generation.call_count > 4) == (model_capacity == 100_000)
    assert sum(len(layer.spikes.ids) for layer in expected.values()) > 100
    for label, layer in expected.items():
        np.testing.assert_array_equal(actual[label].spikes, layer.spikes)


def test_subthreshold_constant_drive_is_rejected():
    with pytest.raises(InputError, match="drive=poisson"):
        Microcircuit(**SMALL | {"drive": "dc"}).run()


def test_transient_must_end_before_the_run():
    with pytest.raises(InputError, match=r"network\.transient must be below"):
        Microcircuit(**SMALL, duration=100.0).run()
