"""One classifier on several backends and, for reference, with other seeds."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import combinations
from typing import Any

from snnexp.analysis.comparison import BackendRun, compute_agreement
from snnexp.backends.choice import Backend
from snnexp.datasets import Split
from snnexp.networks import SpikingClassifier

REFERENCE_SEED_COUNT = 2


def find_fastest_backend(backends: Sequence[Backend]) -> Backend:
    """Return the backend that runs the additional seeds: numba, or else the first simulator."""
    return min(backends, key=lambda backend: (backend.name != "numba", not backend.parallel))


def get_reference_seeds(seed: int) -> range:
    """Return the additional seeds of a comparison with `seed`."""
    return range(seed + 1, seed + 1 + REFERENCE_SEED_COUNT)


def validate_backends(model: SpikingClassifier, backends: Sequence[Backend], train: bool) -> None:
    """Reject a backend that is not installed or cannot run `model`."""
    for backend in backends:
        deepcopy(model).set_params(backend=backend).validate_backend(learning=train)


def compare_backends(
    model: SpikingClassifier,
    backends: Sequence[Backend],
    data: Split,
    n_train: int | None,
    train: bool,
) -> tuple[list[BackendRun], dict[str, Any]]:
    """Return one run per backend and the contents of metrics.json. `train` trains each run."""

    def run_variant(name: str, **changes: Any) -> BackendRun:
        if model.verbose:
            print(f"On {name}:", flush=True)
        return BackendRun.from_model(name, deepcopy(model).set_params(**changes), data, train)

    runs = {backend.name: run_variant(backend.name, backend=backend) for backend in backends}
    tables = {k: rows for backend in backends for k, rows in backend.build_report_tables().items()}
    fastest = find_fastest_backend(backends)
    seed_runs = [
        run_variant(f"{fastest.name} (seed {seed})", backend=fastest, seed=seed)
        for seed in get_reference_seeds(model.seed)
    ]
    reference = runs[backends[0].name]
    pairs = [compute_agreement(a, b) for a, b in combinations(runs.values(), 2)]
    return list(runs.values()), {
        **reference.evaluation.compute_metrics(),
        "n_train": n_train,
        "seconds": reference.build_summary()["seconds"],
        "scored_on": data.scored_on,
        "trained": train,
        "agreement": min(pair["predictions"] for pair in pairs),
        "runs": {run.name: run.build_summary() for run in (*runs.values(), *seed_runs)},
        "between_backends": pairs,
        "between_seeds": [compute_agreement(runs[fastest.name], run) for run in seed_runs],
        "backend": tables,
    }
