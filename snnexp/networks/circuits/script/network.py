"""A user's PyNN script as a network."""

import math
import shlex
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import field
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from snnexp.backends.choice import Backend
from snnexp.errors import InputError, build_unknown_name_error
from snnexp.networks.circuits.script import execution, source
from snnexp.networks.circuits.script.files import ScriptFiles, find_script_files
from snnexp.networks.circuits.script.history import RecordingHistory
from snnexp.networks.circuits.script.simulator import DEFAULT_TIMESTEP, ScriptSimulator
from snnexp.networks.system import Result, Score, SpikingSystem

DIRECTORY_NAME = "script"
RATE_METRIC = "rate_hz"
# The keys that metrics.json and sweep.csv use themselves. A script's get the prefix script_.
RESERVED_METRICS = {
    *("backend", "between_backends", "between_seeds", "populations", "problems", "projections"),
    *("reads_data", "runs", "score", "scored_on", "seconds", "summary", "verdict"),
    *("error", "job", "seed", "status"),
}

_output_directory: ContextVar[Path] = ContextVar("output_directory")


@contextmanager
def set_output_directory(directory: Path) -> Iterator[None]:
    """Make the scripts that run inside the block write to subdirectories of `directory`."""
    token = _output_directory.set(directory)
    try:
        yield
    finally:
        _output_directory.reset(token)


class Script(SpikingSystem, name="script"):
    """An unmodified PyNN script. Its simulator imports resolve to the chosen backend."""

    path: str
    """The Python file to run."""
    args: str | int | float | list[str | int | float] = ""
    """The script's command-line arguments, as one string or a list."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """Values that replace module-level constants, as in +network.parameters.g=4."""
    files: list[str] | None = None
    """Glob patterns of the input files beside the script. null finds those that it names."""
    objective: str | None = None
    """The key of the script's `metrics` that a search optimizes and a sweep plots."""
    minimize: bool = False
    """Whether a lower `objective` is better."""
    timestep: PositiveFloat | None = None  # type: ignore[assignment]
    """Time step in ms that replaces the one in the script's setup(). null keeps that one."""

    @property
    def score(self) -> Score:  # type: ignore[override]
        return Score(_get_metric_name(self.objective or RATE_METRIC), self.minimize)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        source.validate_overrides(source.parse_script(self._get_script_path()), self.parameters)
        self._split_arguments()

    def find_files(self) -> ScriptFiles:
        """Return the script with the modules and data files that it names."""
        arguments = (argument.rpartition("=")[2] for argument in self._split_arguments())
        strings = chain(arguments, _iterate_strings(self.parameters))
        return find_script_files(self._get_script_path(), strings, self.files)

    def measure(self, data: None) -> Result:
        from snnexp.backends.pynn.aliases import redirect_imports  # slow to import

        backend, files = Backend.from_config(self.backend), self.find_files()
        arguments, directory = self._build_arguments(files), self._create_directory()
        with (
            files.copy_to(directory) as path,
            execution.locate_errors(directory, files.root),
            chdir(path.parent),  # `end()` writes the files that `record()` asked for
            backend.session(self.timestep or DEFAULT_TIMESTEP, self.seed) as sim,
        ):
            simulator = ScriptSimulator(sim, backend, self.seed, self.timestep)
            with (
                simulator.open_module() as module,
                execution.unload_modules(directory, module),
                redirect_imports(module),
            ):
                namespace = execution.execute_script(path, arguments, self.parameters, self.seed)
            timestep = sim.get_time_step()
        history = simulator.history
        if not history.segment_count:
            raise InputError(f"{files.script} finished without calling PyNN's run().")
        metrics, problems = _convert_metrics(namespace.get("metrics"))
        metrics.setdefault(RATE_METRIC, history.compute_mean_rate(self.transient))
        if getattr(backend, "virtual", False):  # the script stopped at its first run()
            metrics[self.score.name] = None
        if self.score.name not in metrics and "." not in self.score.name:
            raise build_unknown_name_error("metric in network.objective", self.objective, metrics)
        summary = f"{files.script.name} simulated {history.duration:,g} ms"
        if history.segment_count > 1:
            summary += f" in {history.segment_count} segments, which are joined in time"
        if isinstance(score := metrics.get(self.score.name), int | float):
            summary += f": {self.score.text(score)}"
        problems += _find_recording_problems(history) + self._find_seed_problems(files)
        fields: dict[str, Any] = history.build_result_fields() | {
            "details": {"directory": path.parent}
        }
        return Result(f"{summary}.", metrics, problems=problems, timestep=timestep, **fields)

    def _get_script_path(self) -> Path:
        path = Path(self.path).expanduser()
        if not path.is_file():
            raise InputError(
                f"network.path must be a Python file; {path.absolute()} is not a file."
            )
        if path.suffix == ".ipynb":
            raise InputError(f"{path} is a notebook. Export it: jupyter nbconvert --to script.")
        return path.resolve()

    def _split_arguments(self) -> list[str]:
        if isinstance(self.args, list):
            return [str(argument) for argument in self.args]
        try:
            return shlex.split(str(self.args))
        except ValueError as error:
            raise InputError(f"network.args cannot be split: {error} in {self.args!r}.") from None

    def _build_arguments(self, files: ScriptFiles) -> list[str]:
        """Prepend the backend's name if the script expects a simulator and `args` names none."""
        from snnexp.backends.pynn.aliases import SIMULATOR_NAMES

        arguments = self._split_arguments()
        is_expected = any(map(source.expects_simulator_argument, files.trees.values()))
        if is_expected and SIMULATOR_NAMES.isdisjoint(arguments):
            return [Backend.from_config(self.backend).name, *arguments]
        return arguments

    def _create_directory(self) -> Path:
        """Create `script`, or another directory if that exists, as under task=compare."""
        parent = _output_directory.get(Path("results/scripts")).resolve()
        parent.mkdir(parents=True, exist_ok=True)
        (parent / ".lock").touch()  # as in a run directory, so that it is never taken for input
        name = f"{DIRECTORY_NAME}_{Backend.from_config(self.backend).name}_seed{self.seed}"
        for candidate in chain([DIRECTORY_NAME, name], (f"{name}_{n}" for n in count(2))):
            with suppress(FileExistsError):
                (parent / candidate).mkdir()
                break
        return parent / candidate

    def _find_seed_problems(self, files: ScriptFiles) -> list[str]:
        explicit, entropy = files.find_seed_locations()
        problems = []
        if explicit and self.seed:
            problems.append(format_explicit_seeds(explicit))
        if entropy:
            problems.append(
                f"The generator at {', '.join(entropy)} has no seed, so seed={self.seed} does not "
                "reproduce this run. Seed it from np.random.randint(2**31)."
            )
        return problems


def format_explicit_seeds(locations: list[str]) -> str:
    """Return the warning that the run's seed does not reach the generators at `locations`."""
    return (
        f"The script seeds a generator itself at {', '.join(locations)}, and seed= does not "
        "change its numbers. Remove that seed, or vary it with +network.parameters."
    )


def _find_recording_problems(history: RecordingHistory) -> list[str]:
    return [
        f"'{label}' was not recorded continuously, and its statistics count the gaps as silence."
        for label in history.find_interrupted_labels()
    ]


def _get_metric_name(key: object) -> str:
    return f"script_{key}" if key in RESERVED_METRICS else str(key)


def _convert_metrics(values: object) -> tuple[dict[str, Any], list[str]]:
    """Return the JSON data of the script's `metrics`, and a message for each omitted value."""
    metrics, problems = {}, []
    for key, value in values.items() if isinstance(values, dict) else ():
        try:
            metrics[_get_metric_name(key)] = _convert_to_json(value)
        except TypeError as error:
            problems.append(f"metrics[{key!r}] is omitted from metrics.json: {error}")
    return metrics, problems


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = np.asarray(value).tolist()  # also drops the units of a Quantity
    if isinstance(value, dict):
        return {str(key): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    if not isinstance(value, str | int | float | None):
        raise TypeError(f"it holds a {type(value).__name__}, not a number, string or array.")
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)
