"""Builders of NIR graphs, and an interpreter that steps through one node by node with PyTorch."""

from collections import defaultdict
from itertools import pairwise

import nir
import numpy as np
import torch
from torch.nn import functional

from snnexp.backends.choice import Numba
from snnexp.networks import NirClassifier

DT = 1e-4


def build_neuron(kind, shape, rng=None, **changes):
    """Return a neuron node with a gain of about 1, whose cells differ if there is an `rng`."""

    def draw(low, high):
        return rng.uniform(low, high, shape) if rng else np.full(shape, (low + high) / 2)

    tau, tau_syn = DT / draw(0.05, 0.5), DT / draw(0.2, 0.8)
    values = {"tau": tau, "tau_mem": tau, "tau_syn": tau_syn, "w_in": tau_syn / DT}
    values |= {"r": draw(0.5, 1.5) * (1 if kind in ("I", "IF") else tau / DT)}
    values |= {"v_leak": draw(-0.3, 0.3), "v_reset": draw(-0.3, 0.3)}
    values |= {"v_threshold": draw(0.6, 1.4), "threshold": draw(-0.2, 1.0)}
    values |= {name: np.full(shape, value, float) for name, value in changes.items()}
    cls = getattr(nir, kind)
    return cls(**{name: values[name] for name in values.keys() & cls.__dataclass_fields__.keys()})


def build_affine(rng, input_count, output_count, scale=2.0):
    weight = rng.normal(0.2, 1, (output_count, input_count)) * scale / input_count**0.5
    return nir.Affine(weight, rng.normal(0, 0.1, output_count))


def build_graph(shape, nodes, edges=()):
    """Return the chain of `nodes` from an input of `shape`, with further `edges`."""
    nodes = {"input": nir.Input(np.array(shape)), **nodes, "output": nir.Output(np.array([1]))}
    return nir.NIRGraph(nodes, [*pairwise(nodes), *edges], type_check=False)


def add_branch(graph, pre, nodes, post):
    """Add the chain of `nodes` between the existing nodes `pre` and `post`."""
    graph.nodes |= nodes
    graph.edges += pairwise([pre, *nodes, post])
    return graph


def fit_graph(graph, directory, X, y=None, **settings):
    """Write `graph` and return its model, by default in double precision on numba."""
    nir.write(path := directory / "graph.nir", graph)
    settings = {"backend": Numba(precision="float64"), "workers": 1} | settings
    y = np.arange(len(X)) % 2 if y is None else y
    return NirClassifier(path=str(path), **settings).initialise(X, y)


def run_graph(graph, X, reset="zero"):
    """Return each node's output as (samples, steps, ...), for a graph without subgraphs.

    A node is evaluated on demand. One that is already being evaluated is part of a cycle, and
    gives its previous output.
    """
    history, inputs, states = defaultdict(list), defaultdict(list), defaultdict(dict)

    def evaluate(name, step, pending):
        if len(history[name]) == step:
            node, sources = graph.nodes[name], [pre for pre, post in graph.edges if post == name]
            x = sum(
                (
                    history[pre][-1]
                    if step
                    else torch.zeros(len(X), *graph.nodes[pre].r.shape).double()
                )
                if pre in pending | {name}
                else evaluate(pre, step, pending | {name})
                for pre in sources
            )
            inputs[name].append(x if sources else torch.tensor(X[:, step]).double())
            history[name].append(_apply_node(node, inputs[name], states[name], reset))
        return history[name][step]

    for step in range(X.shape[1]):
        evaluate("output", step, set())
    return {name: torch.stack(values, 1).numpy() for name, values in history.items()}


def _apply_node(node, inputs, state, reset):
    x, kind = inputs[-1], type(node).__name__
    p = {k: torch.tensor(v).double() for k, v in vars(node).items() if isinstance(v, np.ndarray)}
    if kind in ("Affine", "Linear"):
        return functional.linear(x, p["weight"], p.get("bias"))
    if kind in ("Conv1d", "Conv2d"):
        geometry = node.stride, node.padding, node.dilation, node.groups
        return getattr(functional, kind.lower())(x, p["weight"], p["bias"], *geometry)
    if kind in ("SumPool2d", "AvgPool2d"):
        divisor = 1 if kind == "SumPool2d" else None
        geometry = node.kernel_size, node.stride, node.padding
        return functional.avg_pool2d(x, *geometry, divisor_override=divisor)
    if kind == "Delay":
        steps = (p["delay"] / DT).round()
        return sum(past * (steps == k) for k, past in enumerate(reversed(inputs)))
    if kind == "Threshold":
        return (x > p["threshold"]).double()
    if kind == "Flatten":
        return x.flatten(1)
    return _step_neuron(p, x, state, reset) if "r" in p else x * p.get("scale", 1)


def _step_neuron(p, x, state, reset):
    """Take one step of Euler's method."""
    threshold, v_leak = p.get("v_threshold", torch.inf), p.get("v_leak", 0 * p["r"])
    v = state.get("v", torch.where(v_leak < threshold, v_leak, p.get("v_reset", 0)))
    if "tau_syn" in p:
        current = state.get("current", 0)
        x = state["current"] = current + DT / p["tau_syn"] * (p["w_in"] * x - current)
    tau = p.get("tau", p.get("tau_mem"))
    v = v + (p["r"] * x if tau is None else DT / tau * (v_leak - v + p["r"] * x))
    if "v_threshold" not in p:
        state["v"] = v
        return v

    def apply_reset(v, is_firing):
        target = p["v_reset"] if reset.startswith("zero") else v - threshold + p["v_reset"]
        return torch.where(is_firing, target, v)

    if reset.endswith("delayed") and "is_firing" in state:
        v = apply_reset(v, state["is_firing"])
    state["is_firing"] = v > threshold
    state["v"] = v if reset.endswith("delayed") else apply_reset(v, state["is_firing"])
    return state["is_firing"].double()
