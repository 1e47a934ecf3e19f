"""Separates a backend's own options of `setup()` from those of other simulators."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from snnexp.errors import InputError, build_unknown_name_error

_COMMON_OPTIONS = ("timestep", "min_delay", "max_delay", "rng_seed")
_INVALID_OPTIONS = {"dt", "time_step", "mindelay", "maxdelay"}  # PyNN rejects these everywhere
NEST_SEED_OPTIONS = ("rng_seeds_seed", "grng_seed", "rng_seeds")  # earlier names of rng_seed
# Ignored without a warning.
_FOREIGN_OPTIONS = {
    *("precision", "target", "threads"),  # snnexp
    *("recording_precision", "rng_type", "spike_precision", "t_flush", "verbosity"),  # NEST
    *("atol", "default_maxstep", "native_rng_baseseed", "rtol", "use_cvode"),  # NEURON
    *("n_boards_required", "n_chips_required", "time_scale_factor"),  # sPyNNaker
    *("debug", "filename", "label", "quit_on_end", "reference", "save_format", "useSystemSim"),
    *NEST_SEED_OPTIONS,
}
_MAX_THREADS = 1024
_MISSPELLING_SIMILARITY = 0.8
_SETUP_CALLER_STACK_LEVEL = 3


def select_own_options(options: dict[str, Any], own_names: Iterable[str]) -> dict[str, Any]:
    """Return the `options` among `own_names`. Raise for a misspelling, and ignore the others."""
    known = [*_COMMON_OPTIONS, *own_names]
    for name in sorted(options.keys() - known - _FOREIGN_OPTIONS):
        is_misspelled = get_close_matches(name.lower(), known, cutoff=_MISSPELLING_SIMILARITY)
        if is_misspelled or name in _INVALID_OPTIONS:
            raise build_unknown_name_error("option of setup()", name, known)
        message = f"setup() ignores the unknown option '{name}'."
        warnings.warn(message, stacklevel=_SETUP_CALLER_STACK_LEVEL)
    if options.get("spike_precision") == "off_grid":
        message = "setup() ignores spike_precision='off_grid': spikes occur on the time grid."
        warnings.warn(message, stacklevel=_SETUP_CALLER_STACK_LEVEL)
    threads = options.get("threads") if "threads" in known else None
    if threads is not None and not (
        isinstance(threads, Integral) and threads in range(1, _MAX_THREADS + 1)
    ):
        raise InputError(f"threads must be an integer from 1 to {_MAX_THREADS}; got {threads!r}.")
    return {name: value for name, value in options.items() if name in known}


def get_seed(options: dict[str, Any], rng_seed: Any) -> Any:
    """Return the seed that `options` give under one of NEST's earlier names, or else `rng_seed`."""
    for name in NEST_SEED_OPTIONS:
        if name in options:
            return options[name][0] if name == "rng_seeds" else options[name]
    return rng_seed
