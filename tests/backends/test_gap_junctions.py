"""Gap junctions against the closed form for passive cells, and against stock NEST."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyNN.errors import ConnectionError
from scipy.linalg import expm

from snnexp.errors import UnsupportedError

G_LEAK, CM, REST = 0.01, 0.2, -65.0


def get_potentials(*populations):
    return np.hstack([p.get_data().segments[-1].analogsignals[0].magnitude for p in populations])


def build_passive_chain(sim, conductance):
    """Return three cells in two populations. The current enters the postsynaptic end."""
    sim.setup(timestep=0.1)
    cell_type = sim.HH_cond_exp(gbar_Na=0.0, gbar_K=0.0, g_leak=G_LEAK, cm=CM)
    first, second = sim.Population(1, cell_type), sim.Population(2, cell_type)
    second.set(i_offset=[0.0, 0.2])
    cells, connector = first + second, sim.FromListConnector([(0, 1), (1, 2)])
    cells.record("v")
    synapse = sim.ElectricalSynapse(weight=conductance)
    return (first, second), sim.Projection(cells, cells, connector, synapse)


def compute_chain_potentials(initial, conductance, duration):
    laplacian = np.array([[1, -1, 0], [-1, 2, -1], [0, -1, 1]])
    matrix = G_LEAK * np.eye(3) + conductance * laplacian
    steady = REST + np.linalg.solve(matrix, [0, 0, 0.2])
    return steady + expm(-matrix * duration / CM) @ (initial - steady)


def test_passive_chain_matches_closed_form(sim, needs):
    needs("ElectricalSynapse")
    populations, projection = build_passive_chain(sim, 0.02)
    sim.run(3)
    projection.set(weight=0.05)
    sim.run(3)
    expected = [compute_chain_potentials(REST, 0.02, 3)]
    expected.append(compute_chain_potentials(expected[0], 0.05, 3))
    assert_allclose(get_potentials(*populations)[[30, 60]], expected, atol=0.05)


def test_strong_coupling_is_stable_and_has_the_exact_steady_state(load):
    sim = load("numba")
    populations, _ = build_passive_chain(sim, 5.0)
    sim.run(2000)
    expected = compute_chain_potentials(REST, 5.0, 2000)
    assert_allclose(get_potentials(*populations)[-1], expected, atol=1e-6)


def test_numba_potentials_do_not_depend_on_threads_splits_or_restarts(load):
    sim, results = load("numba"), []
    for threads, durations in (1, [4.0]), (2, [0.1, 1.4, 2.5]):
        sim.setup(timestep=0.1, threads=threads)
        cells = sim.Population(512, sim.HH_cond_exp(i_offset=np.linspace(0, 3, 512)))
        connector = sim.FixedProbabilityConnector(0.01)
        synapse = sim.ElectricalSynapse(weight=0.01)
        gap = "source_section.gap"
        sim.Projection(cells, cells, connector, synapse, source=gap, receptor_type=gap)
        cells.record("v")
        if threads > 1:
            sim.run(2)
            sim.TrialController().restart([], 0)
        for duration in durations:
            sim.run(duration)
        results.append(get_potentials(cells))
    assert results[0].max() > 0  # cells fire
    assert_array_equal(*results)


@pytest.mark.needs_nest
def test_active_cells_match_nest_without_waveform_relaxation(load):
    """Without synaptic input, NEST's hh_cond_beta_gap_traub has the equations of HH_cond_exp."""
    load("nest").setup()
    from snnexp.backends.nest.kernel import guard_kernel, nest, reset_kernel

    reset_kernel()
    status = {"V_T": -63.0, "E_L": REST, "V_m": REST, "Act_m": 0.0, "Inact_h": 1.0, "Act_n": 0.0}
    rule = {"rule": "one_to_one", "make_symmetric": True}
    with guard_kernel():
        nest.set(resolution=0.1, use_wfr=False, min_delay=0.1, max_delay=0.1)
        nodes = nest.Create("hh_cond_beta_gap_traub", 2, status)
        nodes.I_e = [500.0, 100.0]
        nest.Connect(nodes[0], nodes[1], rule, {"synapse_model": "gap_junction", "weight": 10.0})
        voltmeter = nest.Create("voltmeter", params={"interval": 0.1})
        nest.Connect(voltmeter, nodes[1], syn_spec={"delay": 0.1})
        nest.Simulate(10.1)
        expected = voltmeter.events["V_m"]
    reset_kernel()

    sim = load("numba")
    sim.setup(timestep=0.1)
    cells = sim.Population(2, sim.HH_cond_exp(i_offset=[0.5, 0.1]))
    sim.Projection(cells[:1], cells[1:], sim.AllToAllConnector(), sim.ElectricalSynapse(0.01))
    cells.record("v")
    sim.run(10)
    potentials = get_potentials(cells)
    assert potentials[:, 0].max() > 0  # the other cell fires
    assert_allclose(potentials[1:, 1], expected, atol=0.01)


@pytest.mark.needs_nest
def test_nest_rejects_gap_junctions_by_name(load):
    with pytest.raises(UnsupportedError, match=r"ElectricalSynapse\. Use .*backend=numba"):
        build_passive_chain(load("nest"), 0.02)


def test_other_cell_types_and_synapse_types_are_rejected(load):
    sim = load("numba")
    (cells, _), _ = build_passive_chain(sim, 0.02)
    other, connector = sim.Population(1, sim.IF_cond_exp()), sim.AllToAllConnector()
    for ends in (other, cells), (cells, other):
        with pytest.raises(ConnectionError, match="only HH_cond_exp cells; got IF_cond_exp"):
            sim.Projection(*ends, connector, sim.ElectricalSynapse())
    with pytest.raises(ConnectionError, match="must be used together"):
        sim.Projection(cells, cells, connector, receptor_type="source_section.gap")
