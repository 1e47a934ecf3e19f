"""Networks that measure how closely an NEF circuit follows its equations."""

from dataclasses import field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy.integrate import solve_ivp

from snnexp.decoders.filters import apply_lowpass
from snnexp.errors import InputError
from snnexp.networks.nef.circuit import Circuit
from snnexp.networks.nef.ensemble import Ensemble, Tuning, decode_spikes
from snnexp.networks.system import BYTES_PER_SPIKE, Layer, Result, Score, SpikingSystem
from snnexp.spikes import Spikes
from snnexp.utils.memory import validate_memory

BYTES_PER_NEURON = 30_000  # for the rates at the evaluation points
RASTER_DURATION = 1000.0  # ms of spikes for the raster and the NIX file

PAIR = Field(min_length=2, max_length=2)
Intercepts = Annotated[list[Annotated[float, Field(ge=-10, lt=1)]], PAIR]


class NefSystem(SpikingSystem, abstract=True):
    """Base class of NEF networks. Subclasses define `signal`, `build_circuit` and
    `compute_ideal`."""

    timestep: PositiveFloat = 0.2
    duration: PositiveFloat = 4000.0
    """Simulated time, in ms."""
    n_neurons: Annotated[int, Field(ge=1, le=100_000)] = 200
    """Neurons per ensemble."""
    synapse: PositiveFloat = 5.0
    """Synaptic time constant, in ms."""
    readout: PositiveFloat = 10.0
    """Time constant of the filter on the decoded output, in ms."""

    tau_m: PositiveFloat = Tuning.tau_m
    """Membrane time constant, in ms."""
    tau_refrac: NonNegativeFloat = Tuning.tau_refrac
    """Refractory period, in ms."""
    peak_rates: Annotated[list[Annotated[float, Field(ge=10)]], PAIR] = field(
        default_factory=lambda: list(Tuning.peak_rates)
    )
    """Range of the uniformly distributed peak rates, in Hz."""
    intercepts: Intercepts = field(default_factory=lambda: list(Tuning.intercepts))
    """Range of the uniformly distributed values at which neurons start to fire."""
    noise: Annotated[float, Field(ge=1e-4)] = Tuning.noise
    """Rate noise assumed when fitting decoders, as a fraction of the highest peak rate."""

    score = Score("rmse", lower_is_better=True)

    def signal(self, t: np.ndarray) -> np.ndarray:
        """Return the input, shape (len(t), dimensions), at the times `t` in s."""
        raise NotImplementedError

    def wire(self, circuit: Circuit, signal: np.ndarray) -> Ensemble:
        """Build the circuit, and return the ensemble that represents the output."""
        raise NotImplementedError

    def ideal(self, signal: np.ndarray) -> np.ndarray:
        """Return the value that the output would represent without noise or distortion."""
        raise NotImplementedError

    def needs(self) -> set[str]:
        return {"IF_curr_exp", "SpikeSourceArray", "StaticSynapse"}

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("duration", 2)
        self.get_tuning().get_dead_time(self.timestep)
        n_spikes = self.n_neurons * max(self.peak_rates) / 2 * self.duration / 1000
        validate_memory(
            f"A run of {self.n_neurons:,} neurons for {self.duration:,g} ms",
            BYTES_PER_SPIKE * n_spikes + BYTES_PER_NEURON * self.n_neurons,
        )

    def get_tuning(self) -> Tuning:
        return Tuning(**{name: getattr(self, name) for name in Tuning.__dataclass_fields__})

    def get_times(self) -> np.ndarray:
        """Return the end of each time step, in s."""
        return np.arange(1, round(self.duration / self.timestep) + 1) * self.timestep / 1000

    def simulate(self, signal: np.ndarray) -> tuple[np.ndarray, Ensemble, Spikes]:
        """Return the decoded output, the output ensemble and its spikes."""
        with self.session() as sim:
            circuit = Circuit(sim, self.stream("tuning"), self.get_tuning())
            output = self.wire(circuit, signal)
            circuit.cells[output].record("spikes")
            sim.run(self.duration)
            spikes = circuit.cells[output].take_spikes()
        decoded = decode_spikes(spikes, output.decoders(), len(signal), self.timestep)
        return apply_lowpass(decoded, self.readout, self.timestep), output, spikes

    def measure(self, data: None) -> Result:
        t = self.get_times()
        signal = self.signal(t)
        decoded, output, spikes = self.simulate(signal)
        ideal = apply_lowpass(self.ideal(signal), self.readout, self.timestep)
        error, size = compute_rms(decoded - ideal), compute_rms(ideal)
        max_norm, problems = float(np.linalg.norm(ideal, axis=1).max()), []
        if max_norm > 1.05:
            problems.append(
                f"The ideal output reaches {max_norm:.2f}, but ensembles saturate beyond 1. "
                "Lower network.amplitude."
            )
        elif error > size / 2:
            problems.append(
                "The output is far from the ideal. Raise network.n_neurons, slow the signal down, "
                "or shorten network.tau_m if any intercept is above -1."
            )
        layer_duration = min(RASTER_DURATION, self.duration)
        return Result(
            f"The RMS error of the decoded output is {error:.4f}; the ideal's RMS is {size:.3f}.",
            {
                "rmse": error,
                "relative_error": error / size if size else None,
                "static_rmse": compute_rms(output.compute_distortion()),
                "mean_rate_hz": len(spikes.ids) / output.size / self.duration * 1000,
            },
            {"output": Layer(output.size, spikes.before(layer_duration))},
            layer_duration,
            arrays={"seconds": t, "signal": signal, "decoded": decoded, "ideal": ideal},
            problems=problems,
            details={"ensemble": output},
        )


class Transformation(NefSystem, name="nef"):
    """One ensemble represents sine waves, and a second represents a function of them."""

    function: Literal["identity", "square", "product"] = "identity"
    """The function computed by the connection between the ensembles."""
    amplitude: PositiveFloat = 0.9
    """Peak norm of the input signal. Ensembles saturate above 1."""
    frequency: PositiveFloat = 1.0
    """Frequency of the input signal, in Hz."""

    def apply_function(self, x: np.ndarray) -> np.ndarray:
        if self.function == "product":
            return 2 * x[:, :1] * x[:, 1:]  # which spans -1 to 1 on the unit disc
        return x**2 if self.function == "square" else x

    def signal(self, t: np.ndarray) -> np.ndarray:
        frequencies = self.frequency * np.array([1, 0.7] if self.function == "product" else [1])
        waves = np.sin(2 * np.pi * np.outer(t, frequencies))
        return self.amplitude * waves / np.sqrt(len(frequencies))

    def wire(self, circuit: Circuit, signal: np.ndarray) -> Ensemble:
        first, second = (
            circuit.ensemble(label, self.n_neurons, values.shape[1], self.synapse)
            for label, values in (("input", signal), ("output", self.apply_function(signal)))
        )
        circuit.drive(first, signal)
        circuit.connect(first, second, self.apply_function)
        return second

    def ideal(self, signal: np.ndarray) -> np.ndarray:
        represented = apply_lowpass(signal, self.synapse, self.timestep)
        return apply_lowpass(self.apply_function(represented), self.synapse, self.timestep)


class Dynamics(NefSystem, abstract=True):
    """One ensemble that follows dx/dt = derivative(x) + signal(t) from x = 0."""

    synapse: PositiveFloat = 100.0
    amplitude: PositiveFloat = 0.8
    """Peak norm of the state that the built-in input signals produce."""

    def derivative(self, x: np.ndarray) -> np.ndarray:
        """Return dx/dt per second for `x` of shape (n_points, dimensions)."""
        raise NotImplementedError

    def wire(self, circuit: Circuit, signal: np.ndarray) -> Ensemble:
        state = circuit.ensemble("output", self.n_neurons, signal.shape[1], self.synapse)
        circuit.flow(state, self.derivative, signal)
        return state

    def ideal(self, signal: np.ndarray) -> np.ndarray:
        """Solve for x minus the signal's integral, so that the solver cannot skip a pulse."""
        t, integral = self.get_times(), np.cumsum(signal, axis=0) * self.timestep / 1000

        def compute_slope(now: float, residual: np.ndarray) -> np.ndarray:
            step = min(t.searchsorted(now), len(t) - 1)
            return self.derivative((residual + integral[step])[None])[0]

        initial = np.zeros(signal.shape[1])
        solution = solve_ivp(compute_slope, (0, t[-1]), initial, t_eval=t, max_step=0.005)
        if not solution.success:
            raise InputError(f"The equations of {self.name} have no solution: {solution.message}")
        return solution.y.T + integral


class LinearDynamics(Dynamics, abstract=True):
    """Linear dynamics, with almost linear tuning curves.

    The neurons have little leak and never stop firing, which avoids the timing error at each onset
    of firing.
    """

    tau_m: PositiveFloat = 200.0
    intercepts: Intercepts = field(default_factory=lambda: [-1.0, -1.0])


class Integrator(LinearDynamics, name="nef_integrator"):
    """Integrates pulses to `amplitude`, `-amplitude` and 0 every 4 s, and holds in between."""

    def derivative(self, x: np.ndarray) -> np.ndarray:
        return np.zeros_like(x)

    def signal(self, t: np.ndarray) -> np.ndarray:
        pulses = np.array([2, 0, 0, -2, -2, 0, 0, 2])  # for half a second each
        return self.amplitude * pulses[(2 * t).astype(int) % len(pulses), None]


class Oscillator(LinearDynamics, name="nef_oscillator"):
    """A two-dimensional harmonic oscillator, started by one input pulse."""

    frequency: PositiveFloat = 1.0
    """Oscillation frequency, in Hz."""

    def derivative(self, x: np.ndarray) -> np.ndarray:
        return 2 * np.pi * self.frequency * x @ np.array([[0, 1], [-1, 0]])

    def signal(self, t: np.ndarray) -> np.ndarray:
        pulse_duration = 0.1 / self.frequency  # s: a tenth of a turn
        return np.outer(t <= pulse_duration, [self.amplitude / pulse_duration, 0])


def compute_rms(values: np.ndarray) -> float:
    """Return the root mean square of all `values`."""
    return float(np.sqrt(np.mean(values**2)))
