"""The backends as components with settings. A simulator is imported only by `Backend.load`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat

from snnexp.component import Component
from snnexp.errors import InputError, SnnexpError, format_install_command


def get_parameter_error_types() -> tuple[type[Exception], ...]:
    """Return the exceptions that PyNN raises for an invalid cell or synapse parameter."""
    from pyNN import errors  # too slow to import for --help

    return errors.ConnectionError, errors.InvalidParameterValueError


ThreadCount = Annotated[int, Field(ge=1, le=1024)]
_MAX_GPU_SHARD_SIZE = 10_000
_GPU_SHARD_FEATURE_COUNT = 2**23  # over all samples of a shard, whose spikes the host holds at once


class Backend(Component, group="backend"):
    """A simulator that runs PyNN networks. Its settings are the options of its `setup()`."""

    package: ClassVar[str]  # the simulator's name on PyPI
    extra: ClassVar[str] = ""  # the optional dependency group that installs it, if any
    wheel_platforms: ClassVar[str] = ""  # where it is installed by default, if not everywhere
    parallel: ClassVar[bool] = True  # whether several processes may use it at once
    shares_device: ClassVar[bool] = False  # so that more processes would not test samples faster
    samples_per_run: ClassVar[int] = 50
    can_restart: ClassVar[bool] = True  # whether each test sample can start from the initial state
    # STDP runs only at a presynaptic spike, and a coincident postsynaptic spike potentiates.
    on_chip_stdp: ClassVar[bool] = False

    @classmethod
    def from_config(cls, choice: str | dict[str, Any] | Component) -> Self:
        """Build a backend. A dictionary comes from a file, so NEST replaces a board."""
        is_board = isinstance(choice, dict) and choice["name"] == Spinnaker.name
        return super().from_config(Nest.name if is_board else choice)

    @classmethod
    def get_install_command(cls) -> str:
        note = f" (it has wheels only for {cls.wheel_platforms})" if cls.wheel_platforms else ""
        command = format_install_command(cls.extra) if cls.extra else f"pip install {cls.package}"
        return command + note

    def to_config(self) -> dict[str, Any]:
        """Omit `threads`, which describes the machine and not the model."""
        config = super().to_config()
        config["settings"].pop("threads", None)
        return config

    def with_double_precision(self) -> Self:
        """Return this backend, changed to float64 if it has a choice of precision."""
        changes: dict[str, Any] = {"precision": "float64"}
        return replace(self, **changes) if hasattr(self, "precision") else self

    def get_setup_options(self) -> dict[str, Any]:
        """Return the keyword arguments for `setup()`."""
        return self.get_settings()

    def get_min_shard_size(self, feature_count: int) -> int:
        """Return the test samples per network build that the backend needs to be efficient."""
        return 1

    def load(self) -> ModuleType:
        """Import and return the backend's PyNN module."""
        try:
            return import_module(f"snnexp.backends.{self.name}")
        except ImportError as error:
            alternative = Nest.name if self.name == Numba.name else Numba.name
            raise SnnexpError(
                f"The {self.name} backend cannot be loaded ({error}). "
                f"Use backend={alternative}, or install it: {self.get_install_command()}."
            ) from error

    @contextmanager
    def session(self, timestep: float, seed: int) -> Iterator[ModuleType]:
        """Yield the PyNN module, set up with `timestep` in ms, and call `end()` on exit."""
        sim = self.load()
        sim.setup(
            timestep=timestep, min_delay=timestep, rng_seed=seed + 1, **self.get_setup_options()
        )
        try:
            yield sim
        finally:
            sim.end()

    def build_report_tables(self) -> dict[str, Any]:
        """Return the report tables about this object's sessions so far, by title."""
        return {}


class Nest(Backend, name="nest"):
    """The NEST simulator, which defines the reference semantics."""

    package = "nest-simulator"
    wheel_platforms = "Python up to 3.13 on x86-64 Linux and on macOS 15 or later"
    threads: ThreadCount | None = None
    """Threads per MPI rank; null uses the cores that pay, or 1 if NEST draws random numbers."""


class Brian2(Backend, name="brian2"):
    """The Brian2 simulator, with NEST's semantics."""

    package = "brian2"


class Numba(Backend, name="numba"):
    """The simulator of snnexp, compiled by Numba."""

    package = "numba"
    precision: Literal["float32", "float64"] = "float32"
    """Floating-point type of the state and weights. Time steps below 0.05 ms use float64."""
    threads: ThreadCount | None = None
    """Threads per simulation; null uses the cores that pay. Results do not depend on it."""


class Cuda(Backend, name="cuda"):
    """The simulator of snnexp on an NVIDIA GPU."""

    package, extra = "numba-cuda", "cuda"
    samples_per_run = 1024  # fills a GPU; more would only enlarge the host's arrays
    shares_device = True

    precision: Literal["float32", "float64"] = "float32"
    """Floating-point type of the state and weights. Time steps below 0.05 ms use float64."""

    def get_min_shard_size(self, feature_count: int) -> int:
        return min(_MAX_GPU_SHARD_SIZE, _GPU_SHARD_FEATURE_COUNT // feature_count)

    def load(self) -> ModuleType:
        sim = super().load()
        sim.validate_installation()
        return sim


class Spinnaker(Backend, name="spinnaker"):
    """A SpiNNaker board. Without `host` or `spalloc_server`, sPyNNaker's configuration names it."""

    package, extra = "sPyNNaker", "spinnaker"
    parallel = False
    samples_per_run = 1000  # each run reloads the board
    can_restart = False
    on_chip_stdp = True

    virtual: bool = False
    """Map the network onto a virtual board without simulating it."""
    host: str | None = None
    """Host name or IP address of a local board."""
    spalloc_server: str | None = None
    """Address of a spalloc server that allocates boards."""
    spalloc_user: str | None = None
    """User name on the spalloc server."""
    board_version: Literal[2, 3, 4, 5] | None = None
    """Hardware version of the board. None uses the configured version, or else 5 (48 chips)."""
    neurons_per_core: Annotated[int, Field(ge=1, le=128)] = 64
    """Maximum number of neurons on one core. More than 128 overflow a row of plastic synapses."""
    time_scale_factor: PositiveFloat | None = None
    """Wall time per model time. None uses the configured factor, or else one that fits the load."""

    def validate_parameters(self) -> None:
        super().validate_parameters()
        addresses = [address for address in (self.host, self.spalloc_server) if address]
        if len(addresses) + self.virtual > 1:
            raise InputError(
                "Give only one of backend.host, backend.spalloc_server and backend.virtual=true."
            )
        if any("@" in address for address in addresses):
            raise InputError(
                "A password in an address would be saved with the run's settings. Put the login in "
                "the environment variables SPALLOC_USER and SPALLOC_PASSWORD."
            )

    def to_config(self) -> dict[str, Any]:
        """Omit addresses and logins, because models and reports are shared."""
        private = ("host", "spalloc_server", "spalloc_user")
        settings = {key: value for key, value in self.get_settings().items() if key not in private}
        return {"name": self.name, "settings": settings}

    def get_setup_options(self) -> dict[str, Any]:
        return self.get_settings() | {"from_rest": True}  # a run begins with a new sample

    def load(self) -> ModuleType:
        if self.virtual:
            raise InputError(
                "The virtual board simulates nothing. backend.virtual=true only checks the "
                "mapping, under task=fit or task=evaluate."
            )
        sim = super().load()
        sim.build_spynnaker_config(self)  # raises if no board is configured
        return sim

    @cached_property
    def runs(self) -> list[Any]:
        """The mapping, load and provenance of every run in this object's sessions."""
        return []

    @contextmanager
    def session(self, timestep: float, seed: int) -> Iterator[ModuleType]:
        with super().session(timestep, seed) as sim:
            yield sim
            self.runs.extend(sim.get_runs())

    def build_report_tables(self) -> dict[str, Any]:
        return super().load().build_board_tables(self.runs) if self.runs else {}
