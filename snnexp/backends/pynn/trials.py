"""Restarts a network between trials, so that the result of each depends on its input alone."""

from collections.abc import Collection
from typing import Any

from snnexp.backends.pynn.population import Population
from snnexp.backends.spec import SpikeSchedule


class TrialController:
    """Restarts the current network, faster than `reset()`. Create it once the network is complete.

    In its methods, `inputs` are the SpikeSourceArray populations that the next run is fed through.
    """

    _simulator: Any

    def __init__(self) -> None:
        self._state = self._simulator.state
        self._network = network = self._state.network
        self._initial_schedules: dict[Population, SpikeSchedule] = {}  # of all inputs so far
        self.is_stochastic = bool(network.current_sources) or any(
            population.is_stochastic for population in network.populations
        )
        self.is_stochastic |= any(projection.is_stochastic for projection in network.projections)

    def can_share_run(self, inputs: Collection[Population]) -> bool:
        """Return whether the engine can restart within a run, and only `inputs` use the clock."""
        is_supported = getattr(self._state.engine_factory, "supports_restart_interval", False)
        if not is_supported or self.is_stochastic or self._network.is_plastic:
            return False
        if any(projection.is_electrical for projection in self._network.projections):
            return False  # their currents in a step derive from the state in the previous one
        self._restore_schedules(inputs)
        input_specs = {population.spec for population in inputs}
        return all(p in input_specs for p in self._network.populations if len(p.schedule.ids))

    def restart(self, inputs: Collection[Population], seed: int, interval_steps: int = 0) -> None:
        """Restore the initial state and set the clock to 0.

        `seed` seeds random sources and noise. If `interval_steps` is not 0, the state is restored
        again after each such number of steps, which requires `can_share_run`.
        """
        self._state.restart(seed)
        self._network.restart_interval = interval_steps
        self._restore_schedules(inputs)

    def _restore_schedules(self, inputs: Collection[Population]) -> None:
        """Restore the original spike times of earlier inputs that are not in `inputs`."""
        self._state.flush_spike_times()
        for population in inputs:
            self._initial_schedules.setdefault(population, population.spec.schedule)
        for population in self._initial_schedules.keys() - inputs:
            population.set_schedule(self._initial_schedules[population])
