"""PyNN scripts for mpirun: `python scenarios.py NAME THREADS`. Each rank saves what it reads."""

import sys

import numpy as np

import snnexp.backends.nest as sim
from snnexp.backends.nest.kernel import nest


def build_cells(size):
    offsets = sim.RandomDistribution("uniform", (0.7, 1.3))
    cells = sim.Population(size, sim.IF_curr_exp(i_offset=offsets), label="cells")
    cells.record("spikes")
    return cells


def run_plastic_network():
    cells, results = build_cells(21), {}
    cells[[3, 4, 8]].record("v")
    others = [build_cells(3) for _ in range(4)]
    for population in others:
        population.record("v")
    times = [sim.Sequence(np.arange(1.0 + index, 150, 17)) for index in range(5)]
    inputs = sim.Population(5, sim.SpikeSourceArray(spike_times=times))
    sim.DCSource(amplitude=0.2, start=20, stop=60).inject_into(cells[:7])
    weight = sim.RandomDistribution("uniform", (0.1, 0.2))
    delay = sim.RandomDistribution("uniform", (0.1, 2.0))
    synapse = sim.StaticSynapse(weight=weight, delay=delay)
    generated = sim.Projection(cells, cells, sim.FixedTotalNumberConnector(200), synapse)
    stdp = sim.STDPMechanism(sim.SpikePairRule(), sim.AdditiveWeightDependence(0, 0.4), weight=0.2)
    plastic = sim.Projection(inputs, cells, sim.AllToAllConnector(), stdp)
    sim.Projection(inputs, cells[:1], sim.AllToAllConnector(), sim.TsodyksMarkramSynapse(weight=1))
    sim.run(80)
    results["local_count"] = len(nest.GetConnections(synapse_label=0))
    results["is_listed"] = "connections" in vars(generated.spec)
    results["early_weights"] = plastic.get_weights()
    plastic.set_weights(plastic.get_weights([5]) / 2, [5])  # on one rank only
    generated.set(weight=0.3)
    sim.run(80)
    cells.write_data("cells.pkl")
    plastic.save("weight", "weights.txt")
    segment = cells.get_data().segments[0]
    signals = [p.get_data().segments[0].analogsignals[0].magnitude for p in (cells, *others)]
    results["v"] = np.hstack(signals)
    results["train_lengths"] = [len(train) for train in segment.spiketrains]
    results["weights"] = plastic.get("weight", "array")
    results["ids"], results["times"] = cells.take_spikes()
    return results


def run_random_sources():
    cells = build_cells(10)
    sources = sim.Population(10, sim.SpikeSourcePoisson(rate=200.0))
    sim.Projection(sources, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=1.0))
    sim.NoisyCurrentSource(stdev=0.5, dt=1.0).inject_into(cells)
    sim.run(100)
    return cells.take_spikes()._asdict()


def run_failure(failure):
    cells = build_cells(4)
    if failure == "different_network":
        cells.set(i_offset=sim.rank())
    sim.run(1)
    if sim.rank() == 1:
        if failure == "exception":
            raise ZeroDivisionError("on rank 1")
        if failure == "exit":
            sys.exit(3)
    sim.run(1)
    return {}


if __name__ == "__main__":
    name, threads = sys.argv[1:]
    setup_rank = sim.setup(timestep=0.1, threads=int(threads))
    scenarios = {"plastic": run_plastic_network, "random": run_random_sources}
    results = scenarios[name]() if name in scenarios else run_failure(name)
    np.savez(f"rank{sim.rank()}.npz", ranks=[setup_rank, sim.num_processes()], **results)
    sim.end()
