"""The PyNN module that a script imports: a backend's, with the run's seed and settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from snnexp.backends.choice import Backend
from snnexp.networks.circuits.script.execution import StopScript
from snnexp.networks.circuits.script.history import RecordingHistory
from snnexp.utils.rng import build_rng

SETUP_ARGUMENTS = ("timestep", "min_delay", "max_delay", "rng_seed")
DEFAULT_TIMESTEP = 0.1  # ms, as in PyNN
MAX_SEED = 2**31 - 1


class ScriptSimulator:
    """Wraps the functions of `sim` that start a network or discard its recordings."""

    def __init__(
        self, sim: ModuleType, backend: Backend, seed: int, timestep: float | None
    ) -> None:
        self.history = RecordingHistory()
        self._sim, self._state, self._backend = sim, sim.simulator.state, backend
        self._seed, self._timestep = seed, timestep
        self._setup_count = 0
        self._projections: list[Any] = []

    @contextmanager
    def open_module(self) -> Iterator[ModuleType]:
        """Yield the module to import. `history` is complete when the block ends."""
        sim, history, state = self._sim, self.history, self._state
        recorder_class, projections = sim.Population._recorder_class, self._projections

        class Recorder(recorder_class):  # type: ignore[misc,valid-type]
            def clear(self) -> None:
                self._copy_to_history()
                super().clear()

            def _reset(self) -> None:
                self._copy_to_history()
                super()._reset()

            def _copy_to_history(self) -> None:
                if self in state.recorders and not state.has_ended:  # else it was copied
                    history.add_population(self.population)

        class Projection(sim.Projection):  # type: ignore[name-defined]
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **kwargs)
                if self.spec.is_plastic:
                    projections.append(self)

        changes = {
            "Projection": Projection,
            "setup": self.setup,
            "reset": self.reset,
            "end": self.end,
            # sPyNNaker's mapping hint. backend.neurons_per_core replaces it.
            "set_number_of_neurons_per_core": _ignore_mapping_hint,
        }
        if getattr(self._backend, "virtual", False):
            runs = ("run", "run_for", "run_until")
            changes |= {name: _stop_after(getattr(sim, name)) for name in runs}
        names = list(dict.fromkeys([*sim.__all__, *changes]))
        module = ModuleType(sim.__name__, sim.__doc__)
        vars(module).update({k: getattr(sim, k) for k in sim.__all__} | changes, __all__=names)
        sim.Population._recorder_class = Recorder
        try:
            yield module
            self._end_segment()
        finally:
            sim.Population._recorder_class = recorder_class

    def setup(self, *args: Any, **options: Any) -> int:
        """Call the backend's `setup()`, with the run's settings in place of the script's."""
        from snnexp.backends.pynn.options import NEST_SEED_OPTIONS, get_seed  # slow to import

        self._end_segment()
        self.history.end_network()
        self._projections.clear()
        options |= dict(zip(SETUP_ARGUMENTS, args, strict=False))
        rng_seed = self._derive_seed(get_seed(options, options.get("rng_seed")))
        settings = self._backend.get_setup_options().items()
        replaced = (*NEST_SEED_OPTIONS, "threads")  # the run allocates the cores
        options = {k: v for k, v in options.items() if k not in replaced} | {"rng_seed": rng_seed}
        options |= {k: v for k, v in settings if v is not None and k != "from_rest"}
        options |= {"timestep": self._timestep} if self._timestep else {}
        self._setup_count += 1
        return self._sim.setup(**options)

    def reset(self, *args: Any, **kwargs: Any) -> None:
        """Reset the time to 0, as in PyNN."""
        self._end_segment()
        self._sim.reset(*args, **kwargs)

    def end(self, *args: Any, **kwargs: Any) -> None:
        """Write the files that `record()` asked for and free the simulator, as in PyNN."""
        self._end_segment()
        self._sim.end(*args, **kwargs)

    def _derive_seed(self, script_seed: int | None) -> int:
        """Seed 0 keeps the script's seed. Without one, each `setup()` gets its own."""
        if script_seed is not None and self._seed == 0:
            return script_seed
        key = (0, self._setup_count) if script_seed is None else (1, script_seed)
        return int(build_rng(self._seed, "script setup", *key).integers(1, MAX_SEED))

    def _end_segment(self) -> None:
        state = self._state
        if state.t and not state.has_ended:
            populations = sorted(
                (r.population for r in state.recorders), key=lambda p: p.spec.index
            )
            self.history.end_segment(populations, self._projections, state.t)


def _stop_after(run: Callable[..., float]) -> Callable[..., float]:
    """The virtual board returns no data, on which the rest of the script could fail."""

    def run_and_stop(time: float, callbacks: Any = None) -> float:
        run(time)
        raise StopScript

    return run_and_stop


def _ignore_mapping_hint(neuron_type: Any, max_permitted: Any) -> None:
    """Accept sPyNNaker's `set_number_of_neurons_per_core`."""
