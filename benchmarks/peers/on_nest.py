"""NEST through its own interface, with its own connection rules and leanest synapse models."""

from typing import Any

import nest
import numpy as np

from benchmarks.peers.clock import cpu_seconds
from benchmarks.peers.description import (
    Cells,
    InDegree,
    Inputs,
    Link,
    Network,
    Pairs,
    trains,
)
from snnexp.spikes import Spikes

_MODELS = {
    "IF_curr_exp": "iaf_psc_exp",
    "IF_curr_delta": "iaf_psc_delta",
    "IF_cond_exp": "iaf_cond_exp",
}
_NAMES = {
    "v_rest": "E_L",
    "v_reset": "V_reset",
    "v_thresh": "V_th",
    "tau_refrac": "t_ref",
    "tau_syn_E": "tau_syn_ex",
    "tau_syn_I": "tau_syn_in",
    "e_rev_E": "E_ex",
    "e_rev_I": "E_in",
}
_PICO = 1000.0  # NEST's pF, pA and nS in PyNN's nF, nA and µS


class OnNest:
    def measure(self, network: Network) -> dict:
        start, self.network = cpu_seconds(), network
        nest.verbosity = nest.VerbosityLevel.ERROR
        nest.resolution = network.dt
        self.groups = {name: self.create(group) for name, group in network.groups.items()}
        for number, link in enumerate(network.links):
            self.connect(link, f"synapse_{number}")
        self.output, self.recorder = self.groups[network.output], nest.Create("spike_recorder")
        nest.Connect(self.output, self.recorder, syn_spec={"delay": network.min_delay})
        nest.Simulate(network.min_delay)
        built = cpu_seconds()
        if network.training:
            spikes = self.train()
        else:
            nest.Simulate(network.duration - network.min_delay)
            spikes = [self.recorder.n_events]
        return {"build": built - start, "simulate": cpu_seconds() - built, "spikes": spikes}

    def train(self) -> list[int]:
        network, link, totals = self.network, self.network.links[0], []
        sources, thresholds = self.groups[link.pre], np.array(self.output.V_th)
        for stop, spikes in network.samples:
            _feed(sources, spikes)
            nest.Simulate(stop - nest.biological_time)
            ids = np.array(self.recorder.events["senders"], int) - self.output[0].global_id
            self.recorder.n_events = 0
            thresholds += network.training.theta_plus * np.bincount(ids, minlength=len(thresholds))
            fired = self.output[np.unique(ids)]
            fired.V_th = thresholds[np.unique(ids)].tolist()
            synapses = nest.GetConnections(sources, fired, synapse_model="synapse_0")
            found = synapses.get(["target", "weight"])
            columns = np.argsort(found["target"], kind="stable").reshape(len(fired), -1).T
            weights = np.array(found["weight"])
            weights[columns] = _PICO * network.normalised(weights[columns] / _PICO)
            synapses.weight = weights.tolist()
            totals.append(len(ids))
        return totals

    def create(self, group: Cells | Inputs) -> Any:
        if isinstance(group, Inputs):
            sources = nest.Create("spike_train_injector", group.size)
            if not self.network.training:
                _feed(sources, group.spikes)
            return sources
        p = group.parameters
        native = {_NAMES[name]: value for name, value in p.items() if name in _NAMES}
        native |= {"C_m": _PICO * p["cm"], "I_e": _PICO * p.get("i_offset", 0.0)}
        leak = {"g_L": native["C_m"] / p["tau_m"]} if "e_rev_E" in p else {"tau_m": p["tau_m"]}
        cells = nest.Create(_MODELS[group.model], group.size, native | leak)
        cells.V_m = group.v
        if group.poisson:
            rate, weight = group.poisson
            drive = nest.Create("poisson_generator", params={"rate": rate})
            nest.Connect(drive, cells, syn_spec={"weight": weight, "delay": self.network.min_delay})
        return cells

    def connect(self, link: Link, model: str) -> None:
        pre, post, rule = self.groups[link.pre], self.groups[link.post], link.rule
        pre = pre[link.sources] if link.sources else pre
        unit = 1 if self.network.groups[link.post].model == "IF_curr_delta" else _PICO
        synapse = {"synapse_model": model, "delay": link.delay}
        if link.stdp:
            tau, a_plus, a_minus, w_max = link.stdp
            shared = {"tau_plus": tau, "lambda": a_plus, "alpha": a_minus / a_plus}
            shared |= {"mu_plus": 0.0, "mu_minus": 0.0, "Wmax": unit * w_max}
            nest.CopyModel("stdp_synapse_hom_hpc", model, shared)
            post.tau_minus, synapse["weight"] = tau, unit * np.transpose(link.weight)
        else:
            nest.CopyModel("static_synapse_hom_w_hpc", model, {"weight": unit * link.weight})
        if isinstance(rule, InDegree):
            nest.Connect(pre, post, {"rule": "fixed_indegree", "indegree": rule.n}, synapse)
        elif isinstance(rule, Pairs):
            synapse["delay"] = np.full(len(rule.pre), link.delay)
            ends = rule.pre + pre[0].global_id, rule.post + post[0].global_id
            nest.Connect(*ends, "one_to_one", synapse)
        else:
            chance = "all_to_all" if rule.p == 1 else {"rule": "pairwise_bernoulli", "p": rule.p}
            for sources, targets in _between_clusters(pre, post, rule.cluster):
                nest.Connect(sources, targets, chance, synapse)


def _between_clusters(pre: Any, post: Any, cluster: int) -> list[tuple[Any, Any]]:
    if not cluster:
        return [(pre, post)]
    edges = range(cluster, len(post), cluster)
    below = [(pre[:edge], post[edge : edge + cluster]) for edge in edges]
    return below + [(pre[edge:], post[edge - cluster : edge]) for edge in edges]


def _feed(sources: Any, spikes: Spikes) -> None:
    sources.set([{"spike_times": train.tolist()} for train in trains(spikes, len(sources))])
