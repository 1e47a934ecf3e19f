"""Any PyNN module: ours, which also have the flat interface, and the stock ones."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.peers.clock import cpu_seconds
from benchmarks.peers.description import (
    Cells,
    Chance,
    InDegree,
    Inputs,
    Link,
    Network,
    Stdp,
    TripletStdp,
    trains,
)
from snnexp.spikes import Spikes


class OnPyNN:
    def __init__(
        self, module: str, clock: Callable[[], float] = cpu_seconds, **options: Any
    ) -> None:
        self.sim, self.clock, self.options = import_module(module), clock, options
        self.rng = np.random.default_rng(1)

    def measure(self, network: Network) -> dict:
        sim, start = self.sim, self.clock()
        sim.setup(network.dt, network.min_delay, max_delay=network.max_delay, **self.options)
        self.network = network
        self.groups = {name: self.population(group) for name, group in network.groups.items()}
        self.projections = [self.project(link) for link in network.links]
        self.output = self.groups[network.output]
        self.output.record("spikes")
        sim.run(network.min_delay)  # simulators finish building in their first run
        built = self.clock()
        if network.training:
            spikes = self.train()
        else:
            sim.run_until(network.duration)
        end = self.clock()
        if not network.training:
            spikes = [len(self.take_spikes())]
        return {"build": built - start, "simulate": end - built, "spikes": spikes}

    def train(self) -> list[int]:
        network, link, totals = self.network, self.network.links[0], []
        thresholds = np.full(self.output.size, self.output.get("v_thresh"))
        for stop, spikes in network.samples:
            self.feed(self.groups[link.pre], spikes)
            self.sim.run_until(stop)
            counts = np.bincount(self.take_spikes(), minlength=self.output.size)
            thresholds += network.training.theta_plus * counts
            self.output.set(v_thresh=thresholds)
            self.normalise(self.projections[0], np.flatnonzero(counts))
            totals.append(int(counts.sum()))
        return totals

    def population(self, group: Cells | Inputs) -> Any:
        sim = self.sim
        if isinstance(group, Inputs):
            sources = sim.Population(group.size, sim.SpikeSourceArray())
            if not self.network.training:
                self.feed(sources, group.spikes)
            return sources
        celltype = getattr(sim, group.model)(**group.parameters)
        cells = sim.Population(group.size, celltype, initial_values={"v": group.v})
        if group.poisson:
            rate, weight = group.poisson
            drive = sim.Population(group.size, sim.SpikeSourcePoisson(rate=rate))
            sim.Projection(drive, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=weight))
        return cells

    def project(self, link: Link) -> Any:
        sim, pre, post = self.sim, self.groups[link.pre], self.groups[link.post]
        pre = pre[link.sources] if link.sources else pre
        weight = abs(link.weight) if post.conductance_based else link.weight
        values = {"weight": float(np.mean(weight)), "delay": float(np.min(link.delay))}
        synapse = sim.StaticSynapse(**values)
        if link.stdp:
            synapse = sim.STDPMechanism(
                self.build_timing_rule(link.stdp),
                sim.AdditiveWeightDependence(0.0, link.stdp.w_max),
                # Stock PyNN on Brian2 takes only axonal delays, and all others only dendritic ones.
                dendritic_delay_fraction=float(sim.__name__ != "pyNN.brian2"),
                **values,
            )
        receptor = "inhibitory" if link.inhibitory else "excitatory"
        connector = self.connector(link, pre.size, post.size)
        projection = sim.Projection(pre, post, connector, synapse, receptor_type=receptor)
        if np.ndim(weight):
            projection.set(weight=weight)
        if np.ndim(link.delay) == 2:
            projection.set(delay=link.delay)
        return projection

    def build_timing_rule(self, stdp: Stdp | TripletStdp) -> Any:
        p = {"tau_plus": stdp.tau, "tau_minus": stdp.tau, "A_plus": stdp.A_plus}
        if isinstance(stdp, TripletStdp):
            return self.sim.SpikeNearestTripletRule(
                A_minus=stdp.A_minus, tau_slow=stdp.tau_slow, **p
            )
        return self.sim.SpikePairRule(A_minus=stdp.A_minus, **p)

    def connector(self, link: Link, n_pre: int, n_post: int) -> Any:
        sim, rule, seed = self.sim, link.rule, int(self.rng.integers(2**31))
        if isinstance(rule, InDegree):
            rng = sim.NumpyRNG(seed)
            return sim.FixedNumberPreConnector(rule.n, with_replacement=True, rng=rng)
        if not isinstance(rule, Chance):
            rows = np.column_stack(np.broadcast_arrays(*rule, link.delay))
            return sim.FromListConnector(rows, column_names=["delay"])
        if rule.cluster:
            joined = np.arange(n_pre)[:, None] // rule.cluster != np.arange(n_post) // rule.cluster
            if rule.p < 1:
                joined &= self.rng.random(joined.shape, np.float32) < rule.p
            return sim.ArrayConnector(joined)
        if rule.p == 1:
            return sim.AllToAllConnector()
        return sim.FixedProbabilityConnector(rule.p, rng=self.wiring_rng(seed))

    def wiring_rng(self, seed: int) -> Any:
        return self.sim.NativeRNG(seed)

    def feed(self, sources: Any, spikes: Spikes) -> None:
        sources.feed(spikes)

    def take_spikes(self) -> np.ndarray:
        return self.output.take_spikes().ids

    def normalise(self, projection: Any, fired: np.ndarray) -> None:
        projection.set_weights(self.network.normalised(projection.get_weights(fired)), fired)


class OnOurNest(OnPyNN):
    """Also reports how much of the time NEST itself spent simulating."""

    inside = 0.0

    def take_spikes(self) -> np.ndarray:
        self.inside += import_module("nest").GetKernelStatus("time_simulate_cpu")  # the last run's
        return super().take_spikes()

    def measure(self, network: Network) -> dict:
        result = super().measure(network)
        return result | {"inside": self.inside / result["simulate"]}


class OnStockPyNN(OnPyNN):
    def wiring_rng(self, seed: int) -> Any:
        return self.sim.NumpyRNG(seed)

    def feed(self, sources: Any, spikes: Spikes) -> None:
        sources.set(spike_times=list(map(self.sim.Sequence, trains(spikes, sources.size))))

    def take_spikes(self) -> np.ndarray:
        counts = self.output.get_spike_counts()
        self.output.recorder.clear()
        return np.repeat(np.array(list(counts), int) - self.output.first_id, list(counts.values()))

    def normalise(self, projection: Any, fired: np.ndarray) -> None:
        weights = projection.get("weight", "array")
        weights[:, fired] = self.network.normalised(weights[:, fired])
        projection.set(weight=weights)
