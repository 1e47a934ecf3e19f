"""The spiking CNN beside its CNNs: `python -m experiments.scnn [NAME ...] --turin FILE`.

Each stage of a study is kept in results/runs/scnn, so running the command again goes on with the
next. A study that has not been run there keeps its rows of results/scnn.md.
`--until trained` needs no simulator, and so suits a machine that only has a GPU.
"""

import argparse
import json
from copy import copy
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from hydra import compose, initialize_config_module

from experiments.common import RUNS, markdown, publish
from experiments.pages import read_table
from snnexp import SpikingCNNClassifier
from snnexp.datasets import Dataset, Split
from snnexp.tasks.config import CONFIG_MODULE, build_component

FOLDER = RUNS / "scnn"
STAGES = ("trained", "tested", "confirmed")
ON_NEST = 200


class Study(NamedTuple):
    title: str
    data: str  # the option that names its files
    published: str = ""


STUDIES = {
    "mnist": Study("MNIST", "mnist", "thesis 98 %"),
    "mnist_thesis": Study("MNIST, thesis's network", "mnist", "thesis 98 %"),
    "kather": Study("Kather, by slide", "kather"),
    "kather_paper": Study("Kather, stratified", "kather", "87.4 %"),
    "turin": Study("Turin, three classes", "turin"),
}
METHOD = """
# The spiking CNN beside its CNNs

Written by `python -m experiments.scnn`. A row is `python run.py experiment=scnn_NAME`: one run with
seed 0, tested on numba in float32 on the whole test set. No answer counts as wrong. The soft-LIF
CNN is the network that was converted. The ReLU CNN has the same layers, training and split.

MNIST's row has twice the default firing rates and slower synapses, chosen on validation digits
after the default conversion of the same CNN had scored 99.27 % on the test set. The split by slide
is the first of five folds: it tests on slides 3 and 9, which have no empty tile. The stratified
split (`scnn_kather_paper`) has tiles of every slide on both sides, like the published figure. The
Turin set keeps its own split, and is not known to be the thesis's.
"""
COST = f"""
Simulated time is stimulus plus rest. Events and spikes are means over 30 test samples. Latency is
the first of ten moments in the stimulus at which accuracy, on up to 1,000 test samples, is within
1 point of its final value. NEST runs the saved model on the first {ON_NEST} test samples.
"""
MISSED = """
The share of diseased test tiles that are given a class that is not diseased. Diseased is tumour or
complex stroma for Kather, and adenoma or adenocarcinoma for Turin.
"""


def prepare(name: str, path: str | None) -> tuple[SpikingCNNClassifier, Dataset]:
    with initialize_config_module(CONFIG_MODULE, version_base=None):
        config = compose("config", [f"experiment=scnn_{name}"])
    config.dataset.path = path
    model = build_component(SpikingCNNClassifier, config.network, backend="numba", workers=1)
    return model, build_component(Dataset, config.dataset)


def measure(model: SpikingCNNClassifier, data: Split) -> dict[str, Any]:
    from snnexp.analysis.conversion import Conversion  # training does not need these imports
    from snnexp.analysis.evaluation import Evaluation
    from snnexp.analysis.recording import Recording

    evaluation = Evaluation.from_samples(model, data.X_test, data.y_test, counts_cost=True)
    recording = Recording.from_model(model, data.X_test, repeat=False)
    conversion = Conversion.from_evaluation(evaluation, data)
    details = conversion.compute_report_metrics(recording)
    times, accuracies, _ = evaluation.accuracy_over_time.T
    return {
        **evaluation.compute_metrics(),
        **conversion.compute_network_scores(),
        **{key: evaluation.cost[key] for key in ("spikes", "synaptic_events")},
        "multiply_adds": details["multiply_adds"],
        "correlations": list(details["rate_correlation"].values()),
        "ms": [model.duration, model.rest],
        "latency": times[accuracies >= accuracies[-1] - 0.01][0],
        "first": evaluation.predictions[:ON_NEST].tolist(),
    }


def confirm(model: SpikingCNNClassifier, data: Split, on_numba: list) -> dict[str, float]:
    start = process_time()
    answers = copy(model).set_params(backend="nest").predict(data.X_test[:ON_NEST])
    return {
        "accuracy": np.mean(answers == data.y_test[:ON_NEST]),
        "numba": np.mean(on_numba == data.y_test[:ON_NEST]),
        "same": np.mean(answers == on_numba),
        "seconds": process_time() - start,
    }


def advance(name: str, path: str | None, until: str) -> None:
    folder, (model, dataset) = FOLDER / name, prepare(name, path)
    folder.mkdir(parents=True, exist_ok=True)
    tested, confirmed, data = folder / "tested.json", folder / "confirmed.json", dataset.load()
    model.fit_rates(data.X_train, data.y_train, folder / "trained.npz")
    if until != "trained" and not tested.exists():
        notes = {
            "dataset": dataset.to_config(),
            "schema": data.schema,
            "n_train": len(data.y_train),
        }
        model.calibrate(data.X_train).save(folder / "model.npz", **notes)
        tested.write_text(json.dumps(measure(model, data)))
    if until == "confirmed" and not confirmed.exists():
        saved, first = model.load(folder / "model.npz"), json.loads(tested.read_text())["first"]
        confirmed.write_text(json.dumps(confirm(saved, data, first)))


def rows(study: Study, folder: Path) -> tuple[dict, dict, dict]:
    found, nest = (
        json.loads(path.read_text()) if path.exists() else None
        for path in (folder / "tested.json", folder / "confirmed.json")
    )
    networks = {"Spiking": "spiking", "Soft-LIF CNN": "cnn", "ReLU CNN": "baseline"}

    def each(key: str) -> dict[str, str]:
        return {k: f"{found[v][key]:.2%}" for k, v in networks.items() if key in found[v]}

    data, (low, high) = {"Data": study.title}, found["accuracy_interval"]
    score = data | {"Test samples": f"{found['n_test']:,}", **each("accuracy")}
    score |= {"Spiking, 95 % CI": f"{100 * low:.1f} to {high:.1%}", "Published": study.published}
    cost = data | {
        "Simulated ms": "{:g} + {:g}".format(*found["ms"]),
        "Latency": f"{found['latency']:g} ms",
        "Spikes": f"{found['spikes']:,.0f}",
        "Synaptic events": f"{found['synaptic_events'] / 1e6:.1f} M",
        "Multiply-adds": f"{found['multiply_adds'] / 1e6:.1f} M",
        "Rate correlation by layer": ", ".join(f"{r:.2f}" for r in found["correlations"]),
        "NEST / numba": "{accuracy:.1%} / {numba:.1%}".format(**nest) if nest else "not run",
        "Same answer": f"{nest['same']:.1%}" if nest else "",
    }
    return score, cost, each("called_healthy") and data | each("called_healthy")


def read_published_rows(study: Study) -> tuple[dict, ...]:
    score, cost, last = (
        next((row for row in read_table("scnn", column) if row["Data"] == study.title), {})
        for column in ("Published", "Latency", "Spiking")
    )
    return score, cost, {} if last == score else last


def write_tables() -> None:
    found = {
        name: rows(study, FOLDER / name)
        if (FOLDER / name / "tested.json").exists()
        else read_published_rows(study)
        for name, study in STUDIES.items()
    }
    done = {name: study_rows for name, study_rows in found.items() if study_rows[0]}
    if not done:
        return
    scores, costs, missed = ([row for row in t if row] for t in zip(*done.values(), strict=True))
    missing = [f"Not yet run: {s.title}." for name, s in STUDIES.items() if name not in done]
    medical = [markdown(missed), MISSED] if missed else []
    publish("scnn", METHOD, markdown(scores), *missing, markdown(costs), COST, *medical)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    parser.add_argument("--until", choices=STAGES, default=STAGES[-1])
    parser.add_argument("--mnist", help="a local copy, in place of the download")
    parser.add_argument("--kather", help="likewise")
    parser.add_argument("--turin", help="an .npz file; without it, that study is left out")
    arguments = parser.parse_args()
    for name in arguments.names:
        path = getattr(arguments, STUDIES[name].data)
        if path or STUDIES[name].data != "turin":
            advance(name, path, arguments.until)
    if arguments.until != "trained":
        write_tables()


if __name__ == "__main__":
    main()
