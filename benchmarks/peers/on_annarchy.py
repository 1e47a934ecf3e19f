"""ANNarchy in single precision, for static networks of one population.

Synapses are stored in presynaptic CSR order with one weight per projection, and constants are
written into the generated code. The experimental `use_cpp_connectors` does not compile in 5.0.4.
"""

import os
import sys
from tempfile import TemporaryDirectory
from typing import Any

import ANNarchy as ann
from scipy.stats import poisson

from benchmarks.peers.clock import cpu_seconds
from benchmarks.peers.description import Cells, InDegree, Link, Network

# Without the last flag, the literals in `_FUNCTIONS` would be in double precision.
_COMPILER_FLAGS = "-O3 -ffast-math -march=native -fsingle-precision-constant"
_STORAGE = {"storage_format": "csr", "storage_order": "pre_to_post"}
_POISSON_TAIL = 1e-7  # the resolution of a float32 uniform variate

# The Euler steps of on_brian2.py. The update loop vectorises only if `v` has a differential
# equation and every assignment is to a variable named g_*, which the refractory period ignores.
_LEAK = "({v_rest} - v)/{tau_m} + {i_offset}/{c_m}"
_DECAYS = ["dg_exc/dt = -g_exc*{loss_E}/{dt}", "dg_inh/dt = -g_inh*{loss_I}/{dt}"]
_EQUATIONS = {
    "IF_curr_delta": ["dv/dt = (" + _LEAK + ")*{mean_m} + (g_exc + g_inh{noise})/{dt}"],
    "IF_curr_exp": [
        "dv/dt = (" + _LEAK + " + (g_exc*{mean_E} + g_inh*{mean_I})/{c_m})*{mean_m}",
        *_DECAYS,
    ],
    "IF_cond_exp": [
        f"dv/dt = damp({_LEAK}"
        " + (g_exc*{mean_E}*({e_rev_E} - v) - g_inh*{mean_I}*({e_rev_I} - v))/{c_m},"
        " (1/{tau_m} + (g_exc*{mean_E} - g_inh*{mean_I})/{c_m})*{dt})",
        *_DECAYS,
    ],
}
# Factored, as `rate*rate` would become a double-precision pow().
_FUNCTIONS = "damp(drive, rate) = drive*(1 + rate/2)/(1 + rate*(1 + rate/2))"


class OnAnnarchy:
    def measure(self, network: Network) -> dict:
        start, group = cpu_seconds(), network.groups[network.output]
        simulator = ann.Network(dt=network.dt, seed=1)
        simulator.config(dtype=ann.float32, num_threads=1)
        cells = simulator.create(group.size, _build_neuron(group, network.dt))
        cells.v = group.v
        for link in network.links:
            _connect_link(simulator, cells, link)
        monitor = simulator.monitor(cells, "spike")
        os.environ["VIRTUAL_ENV"] = sys.prefix  # CMake must find this interpreter, not PATH's
        with TemporaryDirectory() as build_directory:
            simulator.compile(build_directory, compiler_flags=_COMPILER_FLAGS, silent=True)
            simulator.simulate(network.min_delay)
            built = cpu_seconds()
            simulator.simulate(network.duration - network.min_delay)
            end = cpu_seconds()
        spike_count = sum(map(len, monitor.get("spike").values()))
        return {"build": built - start, "simulate": end - built, "spikes": [spike_count]}


def _build_neuron(group: Cells, dt: float) -> Any:
    constants = group.compute_constants(dt) | {"dt": dt}
    equations, noise = _EQUATIONS[group.model], ""
    if group.poisson:
        # Inverse transform sampling takes one uniform variate, and its comparisons vectorise.
        rate, weight = group.poisson
        counts = poisson(rate * dt / 1000)
        cdf_values = counts.cdf(range(int(counts.isf(_POISSON_TAIL))))
        # ANNarchy 5.0 corrupts a literal such as 0.05 if its float32 expression also has 0.0.
        noise = "".join(f" + {weight}*ite(g_variate > {cdf}, 1, 0)" for cdf in cdf_values)
        equations = ["g_variate = Uniform(0.0, 1.0)", *equations]
    literals = {name: f"({value})" for name, value in constants.items()}
    return ann.Neuron(
        equations=[equation.format(noise=noise, **literals) for equation in equations],
        functions=_FUNCTIONS,
        spike=f"v >= {constants['v_thresh']}",
        reset=f"v = {constants['v_reset']}",
        refractory=constants["tau_refrac"],
    )


def _connect_link(simulator: Any, cells: Any, link: Link) -> None:
    projection = simulator.connect(cells[link.sources], cells, "inh" if link.inhibitory else "exc")
    if isinstance(link.rule, InDegree):
        projection.fixed_number_pre(link.rule.n, link.weight, link.delay, **_STORAGE)
    else:
        projection.fixed_probability(link.rule.p, link.weight, link.delay, **_STORAGE)
