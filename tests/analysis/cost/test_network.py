"""Counts of plain PyNN networks, against weight matrices and recorded spikes."""

import numpy as np
import pytest

import snnexp.backends.numba as sim
from snnexp.analysis.cost.metrics import build_system_cost
from snnexp.analysis.cost.network import NetworkCost
from snnexp.backends.connectivity.compact import CompactConnections
from snnexp.backends.connectivity.generated import GeneratedConnections

RNG = np.random.default_rng(0)
KERNEL = RNG.random((3, 3, 1, 2)) * (RNG.random((3, 3, 1, 2)) < 0.6)
CONNECTORS = {
    "listed": lambda: sim.FixedProbabilityConnector(0.3),
    "convolution": lambda: sim.ConvolutionConnector(KERNEL, (4, 4, 1), stride=2, padding=1),
    "low rank": lambda: sim.LowRankConnector(np.eye(3)[np.arange(16) % 3], np.eye(3, 8)),
    "generated": lambda: sim.FixedTotalNumberConnector(60, with_replacement=True),
}


def measure_cost(build, *durations):
    network = NetworkCost()
    sim.setup(timestep=1.0)
    with network.measure():
        parts = build()
        for duration in durations:
            sim.run(duration)
    return build_system_cost(network), parts


def build_sources(counts):
    times = [sim.Sequence(10.0 * np.arange(1, count + 1)) for count in counts]
    return sim.Population(len(counts), sim.SpikeSourceArray(spike_times=times), label="sources")


@pytest.mark.parametrize("name", CONNECTORS)
def test_events_equal_spikes_times_out_degree_without_listing_synapses(name, monkeypatch):
    counts = np.arange(16) % 5

    def build():
        ends = build_sources(counts), sim.Population(8, sim.IF_curr_exp())
        projection = sim.Projection(*ends, CONNECTORS[name](), sim.StaticSynapse(weight=0.01))
        sim.run(25)  # an engine may list a small projection
        patch.delattr(CompactConnections, "expand")
        patch.delattr(GeneratedConnections, "expand")
        return projection

    with monkeypatch.context() as patch:
        cost, projection = measure_cost(build, 975)
    assert (projection.spec.generated is not None) == (name == "generated")
    sources = [source for source, _, _ in projection.get("weight", "list")]
    assert cost["synaptic_events"] == cost["effective_operations"] == counts[sources].sum() > 0
    assert (cost["synapses"], cost["counted_fraction"]) == (len(sources), 1)


def test_spikes_of_unconnected_source_and_zero_weights_are_not_operations():
    def build():
        connector = sim.FromListConnector([(0, 0, 0.1, 1), (0, 1, 0.0, 1), (1, 1, 0.1, 1)])
        sim.Projection(build_sources([2, 0, 50]), sim.Population(2, sim.IF_curr_exp()), connector)

    cost, _ = measure_cost(build, 1000)
    assert (cost["spikes"], cost["synaptic_events"], cost["effective_operations"]) == (52, 4, 2)
    assert cost["dense_operations"] == 3 * 2 * 1000
    assert cost["connection_sparsity"] == pytest.approx(4 / 6)


def test_unrecorded_neurons_lower_counted_fraction_and_poisson_sources_use_their_rate():
    def build():
        drive = sim.Population(4, sim.SpikeSourcePoisson(rate=20.0, start=250.0), label="drive")
        cells = sim.Population(4, sim.IF_curr_exp(i_offset=1.0), label="cells")
        synapse = sim.StaticSynapse(weight=0.001)
        sim.Projection(drive, cells, sim.OneToOneConnector(), synapse)
        sim.Projection(cells, cells, sim.AllToAllConnector(), synapse)
        cells[:1].record("spikes")
        return cells

    cost, cells = measure_cost(build, 400, 600)
    layers, spike_count = cost["network"]["layers"], len(cells.take_spikes().ids)
    assert layers["drive to cells"]["synaptic_events"] == pytest.approx(4 * 20 * 0.75)
    assert layers["cells to cells"]["synaptic_events"] == 4 * spike_count > 0
    assert cost["counted_fraction"] == (4 + 4) / (4 + 16)
    assert cost["activation_sparsity"] == 1 - spike_count / 1000


def test_projection_added_after_run_counts_only_later_spikes():
    def build():
        sources, cells = build_sources([9]), sim.Population(3, sim.IF_curr_exp())
        sim.run(45)
        sim.Projection(sources, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=0.1))

    cost, _ = measure_cost(build, 955)
    assert (cost["spikes"], cost["synaptic_events"]) == (9, 5 * 3)
