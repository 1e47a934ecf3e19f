"""PyNN's current sources, which store their data in a `CurrentSourceSpec`."""

from typing import Any

import numpy as np
from pyNN.parameters import LazyArray, ParameterSpace
from pyNN.standardmodels import StandardCurrentSource, electrodes

from snnexp.backends.spec import CURRENT_LATENCY_STEPS, CurrentSourceSpec
from snnexp.backends.standard_models.stdp import Untranslated
from snnexp.errors import InputError
from snnexp.utils.time_grid import to_ms, to_steps


class CurrentSource(Untranslated, StandardCurrentSource):
    """The base of the current sources. Amplitudes are in nA and times in ms."""

    _simulator: Any
    _model: str

    def __init__(self, **parameters: Any) -> None:
        self._state = self._simulator.state
        self.spec = CurrentSourceSpec(self._model, self._state.dt)
        super().__init__(**parameters)
        self.parameter_space.shape = (1,)
        self.set_native_parameters(self.native_parameters)

    def inject_into(self, cells: Any) -> None:
        if not all(cell.celltype.injectable for cell in cells):
            raise TypeError("Can't inject current into a spike source.")
        self.spec.targets = np.r_[self.spec.targets, np.array(list(cells), np.int64)]
        self._add_to_network()

    def record(self) -> None:
        self.spec.recording = self.spec.recording or []
        self._state.recorded_current_sources.add(self)
        self._add_to_network()

    def record_amplitudes(self, step_count: int) -> None:
        """Store the current that is sent in the next `step_count` steps."""
        step = self._state.network.step
        if not self.spec.is_noisy:  # the engine records the noise that it draws
            amplitudes = self.spec.compute_amplitudes(step, step_count)
            self.spec.record_amplitudes(step + CURRENT_LATENCY_STEPS, amplitudes)

    def _add_to_network(self) -> None:
        network = self._state.network
        if self.spec not in network.current_sources:
            self.spec.dt = network.dt  # the source may have been created before setup()
            network.current_sources.append(self.spec)

    def _get_data(self) -> tuple[np.ndarray, np.ndarray]:
        if self.spec.recording is None:
            raise InputError("Call record() on the current source before run().")
        amplitudes = np.zeros(self._state.network.step + 1)
        for first_step, chunk in self.spec.recording:
            window = amplitudes[first_step : first_step + len(chunk)]
            window += chunk[: len(window)]
        return to_ms(np.arange(len(amplitudes)), self._state.dt), amplitudes

    def set_native_parameters(self, parameters: ParameterSpace) -> None:
        parameters = self._state.random_streams.seed_generators(parameters, "current source")
        values = self.spec.parameters | parameters.evaluate(simplify=True).as_dict()
        self._validate_values(values)
        self.spec.parameters = values

    def get_native_parameters(self) -> ParameterSpace:
        return ParameterSpace(self.spec.parameters, shape=(1,))

    def _validate_values(self, values: dict[str, Any]) -> None:
        if not np.isfinite(list(values.values())).all():
            raise InputError(f"The parameters of {self._model} must be finite; got {values}.")


class DCSource(CurrentSource, electrodes.DCSource):
    """A constant `amplitude` from `start` to `stop`."""

    _model = "DCSource"


class ACSource(CurrentSource, electrodes.ACSource):
    """A sine wave with `frequency` in Hz and `phase` in degrees at `start`."""

    _model = "ACSource"


class StepCurrentSource(CurrentSource, electrodes.StepCurrentSource):
    """A current that changes to `amplitudes[k]` at `times[k]`."""

    _model = "StepCurrentSource"

    def get_parameters(self) -> Any:
        """Return the times rounded to the grid. Of several in one step, only the last applies."""
        times, amplitudes = (self.spec.parameters[name].value for name in ("times", "amplitudes"))
        if len(times) == len(amplitudes):
            steps = to_steps(times, self.spec.dt)
            is_last = np.diff(steps, append=np.inf) > 0
            times, amplitudes = to_ms(steps[is_last], self.spec.dt), amplitudes[is_last]
        return {"times": LazyArray(times), "amplitudes": LazyArray(amplitudes)}

    def _validate_values(self, values: dict[str, Any]) -> None:
        times = values["times"].value
        if (times < 0).any() or (np.diff(times) <= 0).any():
            raise InputError("The times of StepCurrentSource must be increasing and at least 0.")


class NoisyCurrentSource(CurrentSource, electrodes.NoisyCurrentSource):
    """Gaussian noise that is drawn every `dt`, independently per cell. It records their mean."""

    _model = "NoisyCurrentSource"

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**{"dt": self._simulator.state.dt} | parameters)

    def _validate_values(self, values: dict[str, Any]) -> None:
        super()._validate_values(values)
        steps = values["dt"] / self._state.dt
        if steps < 0.5 or not np.isclose(steps, round(steps)) or values["stdev"] < 0:
            raise InputError(
                "NoisyCurrentSource requires stdev >= 0 and dt to be a multiple of the time step; "
                f"got stdev={values['stdev']:g} and dt={values['dt']:g}."
            )
