"""Current sources as NEST generators."""

from typing import Any

import numpy as np

from snnexp.backends.nest.kernel import PICO_PER_NANO, Clock, nest, take_events
from snnexp.backends.spec import CURRENT_LATENCY_STEPS, CurrentSourceSpec
from snnexp.errors import UnsupportedError
from snnexp.utils.time_grid import to_steps


class NestCurrentSource:
    """A noise_generator, or a step_current_generator that plays the source's waveform."""

    def __init__(self, spec: CurrentSourceSpec, clock: Clock) -> None:
        self._spec, self._clock = spec, clock
        self._device = nest.Create("noise_generator" if spec.is_noisy else "step_current_generator")
        self._target_count, self._is_padded = 0, False
        self._multimeter: Any = None

    def connect_targets(self, node_ids: np.ndarray) -> bool:
        """Apply the calls of `inject_into()` since the last run. Return whether there were any.

        In restarted trials, noise is padded to an even number of targets: normal deviates come in
        pairs, and an unused one would carry over to the next trial.
        """
        new_ids = node_ids[self._spec.targets[self._target_count :]].tolist()
        targets = [nest.NodeCollection([node_id]) for node_id in new_ids]
        self._target_count += len(targets)
        is_odd = (self._target_count + self._is_padded) % 2
        if self._spec.is_noisy and is_odd and self._clock.network.trial_seed is not None:
            targets.append(nest.Create("iaf_psc_delta"))
            self._is_padded = not self._is_padded
        for target in targets:
            nest.Connect(self._device, target, None, {"delay": self._spec.dt})
        if self._spec.is_noisy and self._spec.recording is not None and not self._multimeter:
            if nest.total_num_virtual_procs > 1:
                raise UnsupportedError("nest records noise only with threads=1 and without MPI.")
            settings = {"record_from": ["I"], "interval": self._spec.dt}
            self._multimeter = nest.Create("multimeter", params=settings)
            nest.Connect(self._multimeter, self._device, None, {"delay": self._spec.dt})
            return True
        return bool(targets)

    def collect_recording(self) -> None:
        """Store the mean of the noise over the targets, if it is recorded."""
        if self._multimeter and len((events := take_events(self._multimeter))["times"]):
            steps = self._clock.to_steps(events["times"]) + CURRENT_LATENCY_STEPS - 1
            is_current = steps >= CURRENT_LATENCY_STEPS  # others precede a restart
            if is_current.any():
                amplitudes = np.asarray(events["I"])[is_current] / PICO_PER_NANO
                self._spec.record_amplitudes(int(steps[is_current][0]), amplitudes)

    def stop_current(self, elapsed_steps: int) -> int:
        """Switch the current off. Return the steps after which the generator has no state."""
        if self._spec.is_noisy:
            self._device.set(start=0.0, stop=0.0)
            return int(to_steps(self._spec.parameters["dt"], self._spec.dt))
        time = float(self._clock.to_nest_ms(elapsed_steps + CURRENT_LATENCY_STEPS - 1))
        self._device.set(amplitude_times=[time], amplitude_values=[0.0])
        return 0

    def load_waveform(self, step_count: int) -> None:
        """Configure the generator for the next `step_count` steps."""
        spec, clock, p = self._spec, self._clock, self._spec.parameters
        if spec.is_noisy:
            steps = np.maximum(to_steps([p["start"], p["stop"]], spec.dt) - 1, 0)
            start, stop = clock.to_nest_ms(steps).tolist()
            mean, std = p["mean"] * PICO_PER_NANO, p["stdev"] * PICO_PER_NANO
            self._device.set(mean=mean, std=std, dt=p["dt"], start=start, stop=stop)
            return
        values = spec.compute_amplitudes(clock.network.step, step_count) * PICO_PER_NANO
        changes = np.flatnonzero(np.diff(values, prepend=np.nan))
        # NEST timestamps a current with the end of the step in which it is sent.
        times = clock.to_nest_ms(clock.network.step + changes + CURRENT_LATENCY_STEPS - 1).tolist()
        self._device.set({"amplitude_times": times, "amplitude_values": values[changes].tolist()})
