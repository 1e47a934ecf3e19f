"""Transformation and dynamics: ensembles and their connections as PyNN objects."""

from types import ModuleType
from typing import Any

import numpy as np

from snnexp.errors import InputError
from snnexp.networks.nef.ensemble import Ensemble, Function, Tuning
from snnexp.spikes import Spikes

V_RESET, V_THRESH, CM = -65.0, -50.0, 1.0
LEVELS = 8  # spike sources for each sign and dimension of an input


class Circuit:
    """Builds ensembles and connections in `sim`. Times are in ms; derivatives are per second."""

    def __init__(self, sim: ModuleType, rng: np.random.Generator, tuning: Tuning) -> None:
        self.sim, self.rng, self.tuning, self.timestep = sim, rng, tuning, sim.get_time_step()
        self.cells: dict[Ensemble, Any] = {}  # the PyNN populations
        self._unit = (V_THRESH - V_RESET) * CM / tuning.tau_m  # nA for a drive of 1

    def ensemble(self, label: str, size: int, dimensions: int, synapse: float) -> Ensemble:
        """Create and return an ensemble whose input synapses have time constant `synapse` (ms)."""
        ensemble = Ensemble(size, dimensions, self.rng, self.timestep, synapse, self.tuning)
        cell = self.sim.IF_curr_exp(
            cm=CM,
            v_rest=V_RESET,
            v_reset=V_RESET,
            v_thresh=V_THRESH,
            tau_m=self.tuning.tau_m,
            tau_refrac=self.tuning.tau_refrac,
            tau_syn_E=synapse,
            tau_syn_I=synapse,
            i_offset=self._unit * ensemble.biases,
        )
        self.cells[ensemble] = self.sim.Population(size, cell, label=label)
        self.cells[ensemble].initialize(v=self.rng.uniform(V_RESET, V_THRESH, size))
        return ensemble

    def drive(self, post: Ensemble, signal: np.ndarray) -> None:
        """Add `signal`, shape (n_steps, post.dimensions), to the value that `post` represents.

        A current source cannot give each neuron a different current, so the signal is encoded as
        spikes. Each dimension has sources for both signs, which fire whenever the integral of the
        signal changes by one quantum.
        """
        if np.shape(signal)[1:] != (post.dimensions,) or not np.isfinite(signal).all():
            raise InputError(
                f"signal must have {post.dimensions} finite values per time step; "
                f"got shape {np.shape(signal)}."
            )
        quantum = (np.abs(signal).max() or 1) / (LEVELS - 1)
        increments = np.diff(np.rint(np.cumsum(signal / quantum, axis=0)), axis=0, prepend=0)
        counts = np.hstack([increments, -increments]).clip(min=0).astype(int).ravel()
        slots = np.repeat(np.arange(len(counts)), counts)
        steps, channels = np.divmod(slots, 2 * post.dimensions)
        ids = channels * LEVELS + np.arange(len(slots)) % LEVELS  # round robin
        unit_decoders = quantum * self.timestep / 1000 * np.eye(post.dimensions)
        decoders = np.vstack([unit_decoders, -unit_decoders]).repeat(LEVELS, axis=0)
        label = f"signal for {self.cells[post].label}"
        sources = self.sim.Population(len(decoders), self.sim.SpikeSourceArray(), label=label)
        sources.feed(Spikes(ids, (steps + 1) * self.timestep))
        self._build_projections(sources, decoders, post)

    def connect(self, pre: Ensemble, post: Ensemble, function: Function | None = None) -> None:
        """Add `function` of the value of `pre` to the value of `post`."""
        decoders = pre.decoders(function)
        if decoders.shape[1] != post.dimensions:
            raise InputError(
                f"Cannot connect {decoders.shape[1]} dimensions to {self.cells[post].label}, "
                f"which represents {post.dimensions}."
            )
        self._build_projections(self.cells[pre], decoders, post)

    def flow(self, state: Ensemble, derivative: Function, signal: np.ndarray) -> None:
        """Make `state` follow dx/dt = derivative(x) + signal."""
        # Spikes lag by 1.5 steps (grid and delay); the dead time advances the rate response.
        tau, lag = state.synapse / 1000, (1.5 * self.timestep - state.dead_time / 2) / 1000
        self.connect(state, state, compute_feedback(derivative, tau, lag))
        self.drive(state, (tau + lag) * signal)

    def _build_projections(self, pre: Any, decoders: np.ndarray, post: Ensemble) -> None:
        """Connect with weights decoder times encoder, split into excitatory and inhibitory
        factors."""
        encoders = post.encoders.T * post.gains * self._unit * 1000 / post.synapse
        left = np.hstack([decoders, -decoders]).clip(min=0)
        right = np.vstack([encoders, -encoders])
        synapse = self.sim.StaticSynapse(delay=self.timestep)
        factors = {"excitatory": right.clip(min=0), "inhibitory": right.clip(max=0)}
        for receptor, factor in factors.items():
            connector = self.sim.LowRankConnector(left, factor)
            self.sim.Projection(pre, self.cells[post], connector, synapse, receptor_type=receptor)


def compute_feedback(derivative: Function, tau: float, lag: float) -> Function:
    """Return the recurrent function for `derivative`, given synapse `tau` and delay `lag` in s."""

    def apply_feedback(x: np.ndarray) -> np.ndarray:
        predicted = x + lag * derivative(x)
        return predicted + tau * derivative(predicted)

    return apply_feedback
