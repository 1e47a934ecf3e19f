"""`Vogels2011Rule` against its definition, applied one event at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from snnexp.errors import UnsupportedError

DT, DELAY, TAU, RHO = 0.5, 2.0, 15.0, 40.0


def build_synapse_pairs(sim, pre, post, eta, bounds, weight):
    """Return one synapse per pair of trains. Teachers make the targets fire at `post`."""
    sim.setup(timestep=DT)
    sources = sim.Population(len(pre), sim.SpikeSourceArray(spike_times=list(pre)))
    teachers = sim.Population(len(post), sim.SpikeSourceArray(spike_times=list(post - DT)))
    cells = sim.Population(len(post), sim.IF_curr_delta(tau_refrac=0.0, tau_m=0.1))
    sim.Projection(teachers, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=100.0))
    rule = sim.Vogels2011Rule(tau=TAU, eta=eta, rho=RHO)
    stdp = sim.STDPMechanism(
        rule, sim.AdditiveWeightDependence(*bounds), weight=weight, delay=DELAY
    )
    receptor_type = "inhibitory" if weight < 0 else "excitatory"
    return sim.Projection(
        sources, cells, sim.OneToOneConnector(), stdp, receptor_type=receptor_type
    )


def compute_weight(weight, pre, arrivals, eta, bounds, start, stop):
    """Return the magnitude of the weight after the spikes in (start, stop]."""
    times = np.union1d(pre, arrivals)
    for time in times[(times > start) & (times <= stop)]:
        x, y = (np.exp((t[t < time] - time) / TAU).sum() for t in (pre, arrivals))
        changes = [x] * (time in arrivals) + [y, -2 * RHO * TAU / 1000] * (time in pre)
        for change in changes:
            weight = np.clip(weight + eta * change, *bounds)
    return weight


@pytest.mark.parametrize(("sign", "eta", "w_min"), [(-1, 0.02, 0.0), (1, 0.3, 0.2)])
def test_weights_match_definition_across_reads_and_writes(sim, sign, eta, w_min):
    """The larger `eta` reaches both bounds."""
    rng, bounds = np.random.default_rng(0), (w_min, 2.0)
    pre, post = (
        np.sort([rng.choice(np.arange(2, 120), count, replace=False) for _ in range(30)]) * 1.0
        for count in (8, 5)
    )
    projection = build_synapse_pairs(sim, pre, post, eta, sign * np.array(bounds), sign * 0.8)
    expected = np.full(len(pre), 0.8)
    for start in range(0, 130, 10):
        sim.run(10)
        expected = [
            compute_weight(*synapse, eta, bounds, start, start + 10)
            for synapse in zip(expected, pre, post + DELAY, strict=True)
        ]
        assert_allclose(sign * projection.get_weights().diagonal(), expected, atol=1e-9)
        if start == 50 and sign < 0:
            projection.set(weight=sign * bounds[1])
            expected = np.full(len(pre), bounds[1])


def test_multiplicative_weight_dependence_is_rejected(load):
    sim = load("numba")
    with pytest.raises(UnsupportedError, match="requires AdditiveWeightDependence"):
        sim.STDPMechanism(sim.Vogels2011Rule(), sim.MultiplicativeWeightDependence())
