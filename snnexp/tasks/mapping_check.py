"""backend.virtual=true: map a network for SpiNNaker, and estimate a saved model's score there."""

from copy import copy
from time import perf_counter
from types import ModuleType
from typing import Any

import numpy as np

from snnexp.analysis.evaluation import Evaluation
from snnexp.backends.capabilities import CAPABILITIES
from snnexp.backends.choice import Backend, Numba, Spinnaker
from snnexp.datasets import Split
from snnexp.networks import SpikingClassifier
from snnexp.networks.network import TESTING, BaseNetwork
from snnexp.networks.training import EpochTrainer
from snnexp.report.html import Block, Card, Note, Page, Table, format_percent
from snnexp.tasks.classifier_task import ClassifierTask
from snnexp.tasks.system import SystemTask
from snnexp.tasks.task import Metrics, Report, RunResult, Task

SAMPLE_COUNT = 100  # presented to each network, to determine its input size and load

CAPTIONS = {
    "mapping": "Mapped by sPyNNaker on its virtual board. Every binary was found.",
    "load": "Simulated synaptic events on each population's busiest core. The mean and peak shares "
    "are fractions of sPyNNaker's real-time budget per core.",
    "quantisation": "Weights as sPyNNaker stored them. Errors are fractions of the largest weight.",
    "energy": "An estimate in mJ, not a measurement: the simulated activity and the wall time at "
    "this time scale factor, with {source}. It omits the host, loading and repeated presentations.",
}


class _MappingBackend(Spinnaker, abstract=True):
    """Accepts simulations on the virtual board, which return no spikes but fill `runs`."""

    def load(self) -> ModuleType:
        return Backend.load(self)


class _MappingCheck(Task):
    def map_stages(self) -> tuple[dict[str, Any], Metrics]:
        """Return the `BoardRun` of each stage, such as `testing`, and further metrics."""
        raise NotImplementedError

    def get_sample_count(self, stage: str) -> int | None:
        """Return the number of samples that the run of `stage` presented, if it presents any."""
        return None

    def execute(self) -> RunResult:
        from snnexp.backends.spinnaker import energy, tables  # needs sPyNNaker

        start = perf_counter()
        runs, details = self.map_stages()
        metrics: dict[str, Any] = dict.fromkeys(("accuracy", "r_k", "no_answer"))
        metrics |= details
        metrics |= {"n_test": 0, "spinnaker": {}, "overloads": [], "energy_source": energy.SOURCE}
        for stage, run in runs.items():
            metrics["spinnaker"][stage] = {
                "mapping": tables.build_mapping_row(run),
                "load": tables.build_load_rows(run),
                "quantisation": tables.build_quantisation_rows(run),
                "energy": tables.build_energy_rows(run, self.get_sample_count(stage)),
            }
            metrics["overloads"] += [f"{stage.title()}: {m}" for m in tables.find_overloads(run)]
        metrics["seconds"] = {"build": perf_counter() - start, "train": 0.0, "test": 0.0}
        return RunResult(metrics, build_report=lambda: Report(_build_page(metrics)))

    def format_summary(self, metrics: Metrics) -> list[str]:
        lines = ["Mapping check only: nothing ran on a board."]
        for stage, tables in metrics["spinnaker"].items():
            mapping = tables["mapping"]
            peak = max((load["peak_share"] for load in tables["load"]), default=0)
            lines.append(
                f"{stage.title()}: {mapping['cores']} cores on {mapping['chips']} chip(s), "
                f"{mapping['sdram_mib']:.1f} MiB. Synaptic events peak at {peak:.0%} of a core's "
                f"budget; time scale factor {mapping['time_scale_factor']:g}."
            )
            energy = tables["energy"][0]  # the smallest board
            lines.append(
                f"Estimated energy on {energy['board']}: {energy['total_mj']:,.0f} mJ per "
                f"{energy['per']}, {energy['idle_boards_mj'] / energy['total_mj']:.0%} of it "
                "idle board power (SNABSuite's constants)."
            )
        lines += [_format_verdict(metrics["overloads"]), *metrics["overloads"]]
        if estimate := metrics.get("estimate"):
            lines.append(
                f"Estimated accuracy with the board's weights {estimate['accuracy']:.1%}, against "
                f"{estimate['plain_accuracy']:.1%} with the model's own, on "
                f"{estimate['n_test']:,} {estimate['scored_on']} samples."
            )
        return lines + metrics["notes"]


class ClassifierMappingCheck(_MappingCheck, ClassifierTask):
    """Maps the test network and, for a new model that the board can train, the training network."""

    def validate_backend(self) -> None:
        _copy_model(self.model, _build_board(self.model)).validate_backend(learning=False)

    def get_sample_count(self, stage: str) -> int:
        return min(
            len(self.data.y_train if stage == "training" else self.data.y_test), SAMPLE_COUNT
        )

    def map_stages(self) -> tuple[dict[str, Any], Metrics]:
        model, data = self.model, self.data
        if self.is_new:
            model.initialise(data.X_train, data.y_train)
        if model.is_pretrained or not self.is_new:
            run = map_network(model, data.X_test)
            estimate = estimate_board_score(model, run, data)
            details = {"estimate": estimate, "scored_on": data.scored_on, "n_train": self.n_train}
            return {"testing": run}, details | {"notes": []}
        runs = {}
        if model.trainer is EpochTrainer:
            note = "The host trains this network, so the board only tests it."
        elif model.needs(learning=True) <= CAPABILITIES[Spinnaker.name]:
            runs["training"] = map_training(model, data)
            note = "On-chip STDP stores only 15 spikes per neuron, which can reduce learning."
        else:
            note = f"The board cannot train this {model.name} network: train it on a simulator."
        runs["testing"] = map_network(model, data.X_test)
        notes = ["The weights are untrained. For an estimated accuracy, use task=evaluate.", note]
        return runs, {"n_train": 0, "notes": notes}


class SystemMappingCheck(_MappingCheck, SystemTask):
    """Maps a non-classifier network. The virtual board returns no spikes, so it has no score."""

    def select_backends(self) -> list[Backend]:
        self.board = _build_board(self.system)
        return [self.board]

    def map_stages(self) -> tuple[dict[str, Any], Metrics]:
        self.variants[self.board.name].run(self.data)
        return {"running": self.board.runs[0]}, {"n_train": 0, "notes": []}


def map_training(model: SpikingClassifier, data: Split) -> Any:
    """Return the `BoardRun` of the training network for a random subset of the training data."""
    rows = model.sample_row_indices("mapping", len(data.y_train), SAMPLE_COUNT)
    labels = np.searchsorted(model.classes_, data.y_train[rows])
    return map_network(model, data.X_train[rows], labels)


def map_network(model: SpikingClassifier, X: np.ndarray, y: np.ndarray | None = None) -> Any:
    """Return the `BoardRun` for the first samples of `X`; a training run if `y` is given."""
    board, X = _build_board(model), X[:SAMPLE_COUNT]
    trials = model.trials(X.reshape(len(X), -1), np.full(len(X), TESTING), y)
    variant = _copy_model(model, board)
    with variant.timeline(learning=y is not None, record=[model.output]) as timeline:
        timeline.show([model.stimulus(trial) for trial in trials])
    return board.runs[0]


def estimate_board_score(model: SpikingClassifier, run: Any, data: Split) -> Metrics:
    """Test on the Numba backend, with the quantised weights of `run` and with the model's own."""
    from snnexp.backends.spinnaker.quantised import Quantised  # needs sPyNNaker

    quantised, plain = (
        Evaluation.from_samples(_copy_model(model, backend), data.X_test, data.y_test)
        for backend in (Quantised(run=run), Numba())
    )
    return {
        "accuracy": float(quantised.is_correct.mean()),
        "plain_accuracy": float(plain.is_correct.mean()),
        "agreement": float(np.mean(quantised.predictions == plain.predictions)),
        "n_test": len(data.y_test),
        "scored_on": data.scored_on,
        "timestep": model.timestep,
    }


def _build_board(network: BaseNetwork) -> Spinnaker:
    """Return a virtual board, with the network's backend settings if they are for one."""
    backend = network.backend
    settings = backend.get_settings() if isinstance(backend, Spinnaker) and backend.virtual else {}
    return _MappingBackend.create(**settings | {"virtual": True})


def _copy_model(model: SpikingClassifier, backend: Backend) -> SpikingClassifier:
    return copy(model).set_params(backend=backend)


def _format_verdict(overloads: list[str]) -> str:
    return "The network maps, but may lose spikes." if overloads else "The network fits."


def _build_page(metrics: Metrics) -> Page:
    overloads = metrics["overloads"]
    verdict = Note(f"{_format_verdict(overloads)} Nothing ran on a board.", problem=bool(overloads))
    blocks: list[Block] = [verdict, *(Note(message, problem=True) for message in overloads)]
    if estimate := metrics.get("estimate"):
        samples = f"{estimate['n_test']:,} {estimate['scored_on']} samples"
        for title, key, caption in (
            ("Estimated accuracy", "accuracy", "with the board's weights"),
            ("Plain accuracy", "plain_accuracy", "with the model's own"),
            ("Same prediction", "agreement", f"of {samples}"),
        ):
            blocks.append(Card(title, format_percent(estimate[key]), caption))
        blocks.append(
            f"Both are simulated on {samples}, at the board's step of {estimate['timestep']:g} ms. "
            "The estimate omits the chip's arithmetic, its integration scheme, lost spikes, "
            "and the state that carries over between samples on a board."
        )
    sections = {"": [*blocks, *metrics["notes"]]}
    for stage, tables in metrics["spinnaker"].items():
        sections[stage.title()] = [
            Table(tables[key], text.format(source=metrics["energy_source"]))
            for key, text in CAPTIONS.items()
        ]
    return Page("Mapping check for SpiNNaker", sections)
