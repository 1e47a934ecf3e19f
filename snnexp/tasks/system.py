"""task=fit and task=compare for a non-classifier network."""

from dataclasses import replace
from itertools import combinations
from time import perf_counter
from typing import Any, NamedTuple, Self

from snnexp.analysis.cost.metrics import build_system_cost
from snnexp.analysis.cost.network import NetworkCost
from snnexp.backends.choice import Backend
from snnexp.datasets import Dataset, Mnist5k
from snnexp.errors import InputError
from snnexp.networks.system import Result, SpikingSystem, validate_score
from snnexp.tasks.config import (
    build_backends,
    build_component,
    build_run_settings,
    find_class,
    get_defaults,
)
from snnexp.tasks.task import Metrics, Report, RunInputs, RunResult, Task

MAX_PRINTED_RATES = 8


class SystemTask(Task):
    """Runs a `SpikingSystem` on each backend. The output files describe the first one's result."""

    def validate(self) -> RunInputs:
        self.system = system = self._build_system()
        self.variants = {b.name: replace(system, backend=b) for b in self.select_backends()}
        for variant in self.variants.values():
            variant.validate_backend()
        self.data = self.scored_on = dataset_config = None
        if dataset := self._build_dataset():
            self.data = system.read(dataset)
            dataset_config = get_defaults(type(dataset)) | dataset.get_settings()
            if self.data is not None and system.holds_out_data:
                split = "validation" if dataset.validate else "test"
                self.scored_on = getattr(self.data, "scored_on", split)
        return RunInputs((self.data,), {"seed": system.seed, "dataset": dataset_config})

    def select_backends(self) -> list[Backend]:
        """Return the backends to run on."""
        if self.config.task == "compare":
            return build_backends(self.config)
        return [Backend.from_config(self.system.backend)]

    def execute(self) -> RunResult:
        runs = {name: _Run.from_system(system, self.data) for name, system in self.variants.items()}
        first = next(iter(runs.values()))
        metrics = first.metrics | {
            "seconds": dict(first.metrics["seconds"]),
            "score": self.system.score._asdict(),
            "reads_data": self.data is not None,
            "scored_on": self.scored_on,
        }
        if len(runs) > 1:
            metrics |= {"runs": {name: run.metrics for name, run in runs.items()}}
            metrics |= self._compare_runs(runs)

        def build_report() -> Report:
            from snnexp.analysis import system_export  # these are slow to import
            from snnexp.report.pages.system import build_system_page

            results = {name: run.result for name, run in runs.items()}
            statistics = {name: run.statistics for name, run in runs.items()}
            page = build_system_page(first.system, results, statistics, metrics)
            archive = system_export.build_archive(first.system, results)
            return Report(page, system_export.build_nix_block(archive), archive)

        return RunResult(metrics, arrays=first.result.arrays, build_report=build_report)

    def format_summary(self, metrics: Metrics) -> list[str]:
        lines = []
        for name, run in metrics.get("runs", {"": metrics}).items():
            lines.append(f"{name}: {run['summary']}" if name else run["summary"])
            lines += [f"- {problem}" for problem in run["problems"]]
            lines += _format_rates(run["populations"])
        if "runs" in metrics:
            lines.append(metrics["verdict"]["text"])
        return lines + ([f"Scored on {metrics['scored_on']} data."] if metrics["scored_on"] else [])

    def _build_system(self) -> SpikingSystem:
        config, cls = self.config, find_class(SpikingSystem, self.config.network)
        if config.task not in ("fit", "compare") or config.model is not None:
            raise InputError(
                f"network={cls.name} is not a classifier and has no saved model to test or to "
                "predict with. Remove task= and model= to run it, or use task=compare."
            )
        fields = cls.__dataclass_fields__
        if "encoder" in config and "encoder" not in fields:
            raise InputError(f"network={cls.name} takes no encoder. Remove encoder=.")
        settings = {k: v for k, v in build_run_settings(config).items() if k in fields}
        return build_component(SpikingSystem, config.network, **settings)

    def _build_dataset(self) -> Dataset | None:
        system, keys = self.system, self.job.origins.keys()
        dataset = build_component(Dataset, self.config.dataset) if system.reads_data else None
        if type(dataset) is Mnist5k and "dataset" not in keys:
            dataset = system.default_dataset(dataset)
        for key in keys - {"dataset.validate"}:  # a search sets it for every network
            if key.partition(".")[0] == "dataset" and not dataset:
                raise InputError(f"network={system.name} reads no data set. Remove {key}=.")
        return dataset

    def _compare_runs(self, runs: dict[str, "_Run"]) -> Metrics:
        """Compare the backends and, for reference, seeds on the fastest of them."""
        from snnexp.analysis import distribution_distances  # these are slow to import
        from snnexp.analysis.backend_comparison import find_fastest_backend, get_reference_seeds

        fastest = find_fastest_backend(self.select_backends()).name
        reference = runs[fastest]
        seed_runs = {fastest: reference}
        for seed in get_reference_seeds(self.system.seed) if reference.statistics else ():
            system = replace(reference.system, seed=seed)
            seed_runs[f"{fastest} (seed {seed})"] = _Run.from_system(system, self.data)
        between_backends, between_seeds = _compare_pairs(runs), _compare_pairs(seed_runs)
        seed_distances = (pair["ks"] for pair in between_seeds)
        limits = distribution_distances.compute_limits(reference.statistics, seed_distances)
        return {
            "between_backends": between_backends,
            "between_seeds": between_seeds,
            "ks_limits": limits,
            "verdict": distribution_distances.decide_verdict(between_backends, limits)._asdict(),
        }


class _Run(NamedTuple):
    """One simulation, with its population statistics and its entry in metrics.json."""

    system: SpikingSystem
    result: Result
    statistics: dict[str, Any]
    metrics: Metrics

    @classmethod
    def from_system(cls, system: SpikingSystem, data: Any) -> Self:
        from snnexp.analysis import population_statistics  # slow to import

        start, network = perf_counter(), NetworkCost()
        with network.measure():
            result = system.run(data)
            seconds = perf_counter() - start
        statistics = population_statistics.compute_result_statistics(result, system.transient)
        if system.transient and len(statistics) < len(result.layers):
            problem = (
                f"network.transient={system.transient:g} covers the whole recording of "
                f"{', '.join(k for k in result.layers if k not in statistics)}. Lower it."
            )
            result = result._replace(problems=[*result.problems, problem])
        metrics = {
            **dict.fromkeys(("accuracy", "r_k")),
            **population_statistics.build_activity_metrics(statistics, result.weights),
            "cost": build_system_cost(network),
            **result.metrics,
            "summary": result.summary,
            "problems": list(result.problems),
            "backend": Backend.from_config(system.backend).build_report_tables(),
            "seconds": {"run": seconds},
        }
        if len(statistics) == len(result.layers):
            validate_score(system.score.name, metrics)
        return cls(system, result, statistics, metrics)


def _compare_pairs(runs: dict[str, _Run]) -> list[Metrics]:
    from snnexp.analysis.comparison import compute_overlap  # these are slow to import
    from snnexp.analysis.distribution_distances import compute_distances

    pairs = []
    for (first_name, first), (second_name, second) in combinations(runs.items(), 2):
        timestep = first.result.timestep or first.system.timestep
        overlap = compute_overlap(first.result.layers, second.result.layers, timestep)
        distances = compute_distances(first.statistics, second.statistics)
        pairs.append({"runs": f"{first_name} / {second_name}", "spikes": overlap, "ks": distances})
    return pairs


def _format_rates(populations: Any) -> list[str]:
    """Return one line, or none without populations. A network's own metric may have their key."""
    try:
        rates = [f"{label} {means['rate_hz']:.4g} Hz" for label, means in populations.items()]
    except (AttributeError, KeyError, TypeError):
        return []
    omission = ", ..." if len(rates) > MAX_PRINTED_RATES else "."
    return [f"Mean rates: {', '.join(rates[:MAX_PRINTED_RATES])}{omission}"] if rates else []
