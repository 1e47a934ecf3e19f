"""The NEF oscillator in Brian2's C++ standalone mode, with decoders and encoders kept apart."""

from math import exp
from tempfile import TemporaryDirectory

import brian2 as b2
import numpy as np

from benchmarks.peers.clock import cpu_seconds
from benchmarks.peers.nef_on_nengo import aligned_error
from benchmarks.peers.on_brian2 import standalone
from snnexp.networks.nef import Ensemble, Oscillator
from snnexp.networks.nef.circuit import compute_feedback

# Euler steps with exact decay factors. The one neuron `shared` holds the state and the output.
_SHARED = """
dx{k}/dt = (signal{k}(t) - x{k})*synapse/dt : 1
dy{k}/dt = -y{k}*readout/dt : 1
"""
_CELLS = """
dv/dt = (bias + e0*x0 + e1*x1 - v)*leak/dt : 1 (unless refractory)
x0 : 1 (linked)
x1 : 1 (linked)
bias : 1 (constant)
e0 : 1 (constant)
e1 : 1 (constant)
"""


def on_brian2(system: Oscillator) -> dict[str, float]:
    """The error and the processor seconds, with snnexp's cells, decoders and time step."""
    start, dt, rng = cpu_seconds(), system.timestep, system.stream("tuning")
    standalone(dt)
    ours = Ensemble(system.n_neurons, 2, rng, dt, system.synapse, system.get_tuning())
    tau, lag = system.synapse / 1000, (dt - ours.dead_time) / 2 / 1000
    signal = (tau + lag) * system.signal(system.get_times())
    taus = {"synapse": system.synapse, "readout": system.readout, "leak": system.tau_m}
    names = {name: 1 - exp(-dt / value) for name, value in taus.items()}
    names |= {f"signal{k}": b2.TimedArray(signal[:, k].copy(), dt * b2.ms) for k in (0, 1)}

    shared = b2.NeuronGroup(1, _SHARED.format(k=0) + _SHARED.format(k=1), "euler", order=1)
    refractory = (system.tau_refrac + dt) * b2.ms
    cells = b2.NeuronGroup(
        ours.size, _CELLS, "euler", threshold="v >= 1", reset="v = 0", refractory=refractory
    )
    cells.x0, cells.x1 = b2.linked_var(shared, "x0"), b2.linked_var(shared, "x1")
    cells.v, cells.bias = rng.random(ours.size), ours.biases
    cells.e0, cells.e1 = ours.encoders.T * ours.gains
    looped = ours.decoders(compute_feedback(system.derivative, tau, lag)) * names["synapse"]
    weights = np.hstack([looped, ours.decoders() * names["readout"]]).T * 1000 / dt
    targets = ["x0", "x1", "y0", "y1"]
    decoders = b2.Synapses(
        cells,
        shared,
        "\n".join(f"to_{name} : 1 (constant)" for name in targets),
        on_pre="\n".join(f"{name}_post += to_{name}" for name in targets),
    )
    decoders.connect()
    for name, values in zip(targets, weights, strict=True):
        setattr(decoders, f"to_{name}", values)
    monitor = b2.StateMonitor(shared, ["y0", "y1"], record=0)
    b2.Network(shared, cells, decoders, monitor).run(system.duration * b2.ms, namespace=names)
    with TemporaryDirectory() as folder, np.errstate(over="ignore"):  # it casts 1e50 to float32
        b2.device.build(folder, with_output=False)
        total, simulate = cpu_seconds() - start, b2.device._last_run_time
        decoded = np.transpose([monitor.y0[0], monitor.y1[0]])
    b2.device.reinit()
    return {"rmse": aligned_error(system, decoded), "build": total - simulate, "simulate": simulate}
