"""A stand-in for `pyNN.spiNNaker` with a board behind it: it simulates, and is at least as strict.

It has no `set`, `initialize` or `reset`, and runs once. It opens no connection.
"""

from functools import partial
from math import ceil, floor, log2
from types import SimpleNamespace

import numpy as np

from snnexp.backends.spinnaker.driver import execute_request
from snnexp.backends.spinnaker.messages import BoardMapping, Provenance
from tests.support import spinnaker_chip as chip

KINDS = {"IF_curr_exp": chip.CURRENT, "IF_cond_exp": chip.CONDUCTANCE}
RULES = {"additive": chip.ADDITIVE, "multiplicative": chip.MULTIPLICATIVE}
PLASTIC_ROW = 254


def require(condition, restriction):
    if not condition:
        raise RuntimeError(f"sPyNNaker does not allow this: {restriction}")


class StandInBoard:
    """Replaces `launch_request`, and records its arguments."""

    def __init__(self):
        self.requests, self.configs = [], []
        self.counts, self.warnings = {"dropped packets": 0}, []

    def __call__(self, request, config):
        self.requests.append(request)
        self.configs.append(config)
        sim = StandIn()
        results = execute_request(sim, request)
        counts = self.counts | {"saturated inputs": sim.saturated, "skipped synapses": sim.skipped}
        mapping = BoardMapping(0, 0, 0.0, 0, request.network.step_count, [])
        return results, mapping, Provenance(counts, self.warnings)


def _build_model(name, **parameters):
    return SimpleNamespace(name=name, parameters=parameters)


class StandIn:
    IF_curr_exp = staticmethod(partial(_build_model, "IF_curr_exp"))
    IF_cond_exp = staticmethod(partial(_build_model, "IF_cond_exp"))
    SpikeSourceArray = staticmethod(partial(_build_model, "SpikeSourceArray"))
    SpikeSourcePoisson = staticmethod(partial(_build_model, "SpikeSourcePoisson"))
    SpikePairRule = staticmethod(partial(_build_model, "pair"))
    extra_models = SimpleNamespace(SpikeNearestPairRule=partial(_build_model, "nearest"))
    AdditiveWeightDependence = staticmethod(partial(_build_model, "additive"))
    MultiplicativeWeightDependence = staticmethod(partial(_build_model, "multiplicative"))
    FromListConnector = staticmethod(np.array)

    def setup(self, timestep, time_scale_factor):
        require(timestep * time_scale_factor >= 0.1, "a tick shorter than 0.1 ms")
        self.dt, self.populations, self.projections, self.has_run = timestep, [], [], False

    def StaticSynapse(self):
        return None

    def STDPMechanism(self, timing, dependence):
        return timing, dependence

    def Population(self, size, celltype, label, additional_parameters):
        require(not self.has_run, "a new population after run()")
        require(all(p.label != label for p in self.populations), "one label twice")
        offset = sum(p.size for p in self.populations)
        self.populations.append(Population(self, size, celltype, label, additional_parameters))
        self.populations[-1].ids = offset + np.arange(size)
        return self.populations[-1]

    def Projection(self, pre, post, rows, rule, receptor_type):
        require(not self.has_run, "a new projection after run()")
        self.projections.append(Projection(self, pre, post, rows, rule, receptor_type))
        return self.projections[-1]

    def run(self, milliseconds):
        require(not self.has_run, "new spike trains for a loaded network")
        self.has_run, ticks = True, round(milliseconds / self.dt)
        cells = np.concatenate([population.cells for population in self.populations])
        synapses = np.concatenate(
            [np.zeros(0, chip.SYNAPSE), *(p.synapses for p in self.projections)]
        )
        synapses["number"] = np.arange(len(synapses))
        synapses = synapses[np.argsort(synapses["pre"], kind="stable")]
        for name, side in (("first", "left"), ("last", "right")):
            cells[name] = np.searchsorted(synapses["pre"], np.arange(len(cells)), side)
        sampled = cells["sampled"] > 0
        cells["sampled"] = np.where(sampled, sampled.cumsum() - 1, -1)
        fed = np.concatenate(
            [population.build_input_spikes(ticks) for population in self.populations], axis=1
        )
        ids, fed_ticks = np.ascontiguousarray(fed[:, np.argsort(fed[1], kind="stable")])

        self.v, self.columns = np.zeros((ticks, sampled.sum())), cells["sampled"]
        spikes, self.saturated, self.skipped = chip.simulate(
            cells, synapses, ids, fed_ticks, ticks, self.dt, self.v
        )
        self.spikes = np.reshape(spikes, (-1, 2))
        weights = synapses["weight"][np.argsort(synapses["number"])]
        for projection in self.projections:
            projection.synapses["weight"], weights = np.split(weights, [len(projection.synapses)])


class Population:
    def __init__(self, sim, size, celltype, label, extras):
        self.sim, self.size, self.celltype, self.label = sim, size, celltype, label
        self.extras, self.recorded, self.rule = extras, [], None
        self.core_size = min(size, extras.get("neurons_per_core", 256))
        self.cells = cells = np.zeros(size, chip.CELL)
        if celltype.name not in KINDS:
            return
        parameters, cells["kind"] = celltype.parameters, KINDS[celltype.name]
        self.scale = 1024 if celltype.name == "IF_cond_exp" else 1
        cells["substeps"] = extras["n_steps_per_timestep"]
        for name in chip.LEAKY:
            cells[name] = parameters[name]
        for r, suffix in enumerate("EI"):
            cells["tau_syn"][:, r] = parameters[f"tau_syn_{suffix}"]
            cells["e_rev"][:, r] = parameters.get(f"e_rev_{suffix}", 0)
            summed = extras["max_expected_summed_weight"][r] * self.scale
            cells["shift"][:, r] = max(floor(log2(summed)) + 1, 0)

    def record(self, variables):
        require(not self.sim.has_run, "a new recording after run()")
        self.recorded += variables
        self.cells["sampled"] = "v" in self.recorded

    def set_stdp_rule(self, rule):
        require(self.rule in (None, rule), "two STDP rules onto one population")
        timing, dependence = self.rule = rule
        additive = dependence.name == "additive"
        combined = additive or self.celltype.name == "IF_curr_exp"
        require(combined or self.extras["n_synapse_cores"], "no binary for this rule")
        self.cells["nearest"] = timing.name == "nearest"
        for name, value in (timing.parameters | dependence.parameters).items():
            scale = self.scale if additive or name.startswith("w_") else 1
            self.cells[name] = value if name.startswith("tau") else round(value * scale * 2**15)

    def build_input_spikes(self, ticks):
        """Return a row of cell ids and a row of ticks."""
        parameters, dt = self.celltype.parameters, self.sim.dt
        if self.celltype.name == "SpikeSourcePoisson":
            times = dt * (np.arange(ticks)[:, None] + 0.5)
            on = (times > parameters["start"]) & (
                times < parameters["start"] + parameters["duration"]
            )
            rng = np.random.default_rng(self.extras["seed"])
            counts = rng.poisson(on * parameters["rate"] * dt / 1000, (ticks, self.size))
            spike_ticks, indices = np.nonzero(counts)
            return np.repeat([self.ids[indices], spike_ticks], counts[spike_ticks, indices], axis=1)
        trains = parameters.get("spike_times", [])
        if not trains:
            return np.zeros((2, 0), int)
        require(any(trains), "a list of empty spike trains")
        microseconds = np.floor(np.concatenate(trains) * 1000)
        spike_ticks = np.ceil(microseconds / round(dt * 1000)).astype(int)
        return np.array([np.repeat(self.ids, [len(train) for train in trains]), spike_ticks])

    def spinnaker_get_data(self, variable, as_matrix=False):
        require(variable in self.recorded, f"reading {variable}, which was not recorded")
        if variable == "v":
            require(as_matrix, "the stand-in has v only as a matrix")
            return self.sim.v[:, self.sim.columns[self.ids]]
        ids, ticks = self.sim.spikes[np.isin(self.sim.spikes[:, 0], self.ids)].T
        return np.column_stack([ids - self.ids[0], ticks * self.sim.dt])[np.lexsort((ticks, ids))]


class Projection:
    def __init__(self, sim, pre, post, rows, rule, receptor_type):
        self.rows, receptor = rows, ["excitatory", "inhibitory"].index(receptor_type)
        sources, targets = rows[:, :2].T.astype(int)
        self.unit = 2.0 ** post.cells["shift"][0, receptor] / 2**15 / post.scale
        self.synapses = synapses = np.zeros(len(rows), chip.SYNAPSE)
        synapses["pre"], synapses["post"] = pre.ids[sources], post.ids[targets]
        synapses["receptor"], synapses["delay"] = receptor, np.rint(rows[:, 3] / sim.dt)
        synapses["weight"] = np.rint(rows[:, 2] / self.unit)
        require((np.diff(sources * post.size + targets) >= 0).all(), "a list out of order")
        require(rows[:, 2].min() >= 0, "a negative weight, whose sign would be lost")
        require(synapses["weight"].max() < 2**16, "a weight that wraps around")
        max_delay = 2**13 >> max(ceil(log2(post.core_size)), 1)
        require(1 <= synapses["delay"].min() <= synapses["delay"].max() <= max_delay, "this delay")
        slot_count = 2 ** max(ceil(log2(synapses["delay"].max())), 1)
        post.cells["slots"] = np.maximum(post.cells["slots"], slot_count)
        if rule:
            row_lengths = np.bincount(sources * post.size + targets // post.core_size)
            require(row_lengths.max() <= PLASTIC_ROW, "a plastic row this long")
            post.set_stdp_rule(rule)
            synapses["rule"] = RULES[rule[1].name]

    def get(self, names, format):
        """Return the rows in reverse, as the cores' order differs from the list's."""
        require((names, format) == (["weight", "delay"], "list"), "the stand-in has only this form")
        rows = self.rows.copy()
        rows[:, 2] = self.synapses["weight"] * self.unit
        return rows[::-1].tolist()
