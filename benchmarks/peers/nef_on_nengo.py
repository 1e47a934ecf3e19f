"""The NEF systems in Nengo, with the same signals, synapses and equations."""

from dataclasses import replace
from typing import Any

import nengo
import numpy as np
from scipy.optimize import minimize_scalar

from benchmarks.peers.clock import cpu_seconds
from snnexp.decoders.filters import apply_lowpass
from snnexp.networks.nef import Dynamics, NefSystem
from snnexp.networks.nef.systems import compute_rms

TIMESTEP = 1.0  # ms: Nengo's own, at which it interpolates spike times


def on_nengo(system: Any) -> dict[str, float]:
    """The error and the processor seconds, with Nengo's default cells and solver."""
    system = replace(system, timestep=TIMESTEP)
    signal, start = system.signal(system.get_times()), cpu_seconds()
    tau = system.synapse / 1000
    with nengo.Network(seed=system.seed) as network:
        network.config[nengo.Connection].synapse = tau
        source = nengo.Node(nengo.processes.PresentInput(signal, TIMESTEP / 1000))
        first = output = nengo.Ensemble(system.n_neurons, signal.shape[1])
        if isinstance(system, Dynamics):
            nengo.Connection(source, first, transform=tau)
            nengo.Connection(first, first, function=lambda x: x + tau * system.derivative(x))
        else:
            output = nengo.Ensemble(system.n_neurons, system.apply_function(signal).shape[1])
            nengo.Connection(source, first)
            nengo.Connection(first, output, function=lambda x: system.apply_function(x[None])[0])
        probe = nengo.Probe(output, synapse=system.readout / 1000)
    uncached = nengo.builder.Model(dt=TIMESTEP / 1000, decoder_cache=nengo.cache.NoDecoderCache())
    with nengo.Simulator(network, model=uncached, progress_bar=False) as simulator:
        built = cpu_seconds()
        simulator.run_steps(len(signal))
    seconds = {"build": built - start, "simulate": cpu_seconds() - built}
    return {"rmse": aligned_error(system, simulator.data[probe]), **seconds}


def aligned_error(system: NefSystem, decoded: np.ndarray) -> float:
    """The RMS error at the best shift of up to 5 ms, so that no simulator pays for its latency."""
    t = system.get_times()
    ideal = apply_lowpass(system.ideal(system.signal(t)), system.readout, system.timestep)

    def error(shift: float) -> float:
        return compute_rms(
            decoded - np.transpose([np.interp(t + shift / 1000, t, x) for x in ideal.T])
        )

    return minimize_scalar(error, bounds=(-5, 5), options={"xatol": 0.05}).fun
