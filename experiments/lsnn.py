"""The LSNN on spoken digits, and what adaptation buys: `python -m experiments.lsnn FSDD`."""

import argparse
from time import process_time
from typing import Any

import numpy as np

from experiments.common import markdown, publish
from experiments.liquid_data import load_digits_by_speaker, load_official_digits
from experiments.pages import read_figure, read_table
from snnexp import LSNNClassifier
from snnexp.datasets import Split
from snnexp.networks.classifier import to_class_labels
from snnexp.networks.system import Curve, Plot
from snnexp.networks.timeline import Activity
from snnexp.report.pages.system import plot_curves
from snnexp.spikes import compute_spike_overlap

SEEDS, BACKENDS = (1, 2, 3), ("nest", "brian2", "numba")
VARIANTS: dict[str, dict[str, float]] = {
    "default": {},
    "`adaptive=0`": {"adaptive": 0.0},
    "`rate_penalty=0`": {"rate_penalty": 0.0},
}
DELAYS = (20, 50, 200, 1000, 2000)  # ms
ITEMS, GROUP, SHOWN, RECALL_CELLS = 4, 10, 50, 64
TEXT = """
# The LSNN

Written by `python -m experiments.lsnn FSDD`. Figures are the mean and range over seeds 1 to 3.
Settings were chosen with seed 0, on a validation part of the training data.

## Spoken digits of new speakers

The Free Spoken Digit Dataset (Jackson and contributors) as `dataset=spoken_digits` splits it, on
numba. A row is one fold: 2,000 training clips by four speakers, and 1,000 test clips by the other
two. The settings were chosen with clips of all six.
"""
OFFICIAL_TEXT = """
## Spoken digits, official split

`dataset=spoken_digits_official` has 2,700 training and 300 test clips
by the same six speakers. "As trained" is the forward pass that PyTorch trains through. "Same
spikes" is the share that a simulator puts on the same cell and step as that pass. Training is in
float32, as is numba; nest and brian2 use float64. The share is rounded, so a few spikes may
differ. One clip is a third of a point.
"""
VARIANT_TEXT = "The same with one setting changed, on numba. Times are CPU seconds on one core."
RECALL_TEXT = f"""
## Delayed recall

One of {ITEMS} groups of {GROUP} inputs fires at 100 Hz for {SHOWN} ms. After a delay another group
asks for {SHOWN} ms which it was, and only the spikes of that time are read. A last group adds 10 Hz
of noise throughout. Networks of {RECALL_CELLS} cells, with default settings otherwise, learn from
1,000 samples and are tested on 200 others, on numba. Chance is {100 / ITEMS:.0f} %.
Cells without adaptation could hold the item in lasting activity; this shows what the same training
finds, not what is possible.
"""


def recall(n_samples: int, delay: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rasters with a frame a ms, and the item in each."""
    items = np.arange(n_samples) % ITEMS
    chances = np.zeros((n_samples, delay + 2 * SHOWN, ITEMS + 2, 1), np.float32)
    chances[np.arange(n_samples), :SHOWN, items] = chances[:, -SHOWN:, ITEMS] = 0.1
    chances[:, :, -1] = 0.01
    spikes = [(rng.random((*c.shape[:2], GROUP)) < c).reshape(len(c), -1) for c in chances]
    return np.array(spikes), items


def spread(values: Any, unit: str = "%", digits: int = 1) -> str:
    mean, low, high = (f"{f(values):.{digits}f}" for f in (np.mean, np.min, np.max))
    return f"{mean} {unit} ({low} to {high})"


def accuracy(model: LSNNClassifier, responses: list[Activity], y: np.ndarray) -> float:
    return 100 * np.mean(to_class_labels(model.decode_predictions(responses), model.classes_) == y)


def across_backends(models: list[LSNNClassifier], data: Split) -> list[dict[str, str]]:
    trained, rows = [list(model.as_trained(data.X_test)) for model in models], []
    for name in ("as trained", *BACKENDS):
        scores, same, changed = [], [], 0
        for model, expected in zip(models, trained, strict=True):
            found, layer = expected, model.output
            if name in BACKENDS:
                found = list(model.set_params(backend=name).simulate(data.X_test))
            scores.append(accuracy(model, found, data.y_test))
            changed += np.count_nonzero(
                model.decode_predictions(found) != model.decode_predictions(expected)
            )
            pairs = zip(found, expected, strict=True)
            same += [compute_spike_overlap(a[layer], b[layer], model.timestep) for a, b in pairs]
        agreement = {
            "Answers changed": f"{changed} of {len(same)}",
            "Same spikes": f"{100 * np.mean(same):.2f} %",
        }
        shown = agreement if name in BACKENDS else dict.fromkeys(agreement, "")
        rows.append({"Run by": name, "Accuracy": spread(scores), **shown})
    return rows


def variant(data: Split, **changes: Any) -> tuple[list[LSNNClassifier], dict[str, str]]:
    models = [LSNNClassifier(backend="numba", seed=s, workers=1, **changes) for s in SEEDS]
    scores, rates, seconds = [], [], []
    for model in models:
        start = process_time()
        model.fit(data.X_train, data.y_train)
        seconds.append(process_time() - start)
        responses = list(model.simulate(data.X_test))
        scores.append(accuracy(model, responses, data.y_test))
        spikes = np.mean([len(response[model.output].ids) for response in responses])
        rates.append(1000 * spikes / model.n_neurons / model.duration)
    training = f"{np.mean(seconds):.0f} s"
    return models, {"Accuracy": spread(scores), "Rate": spread(rates, "Hz"), "Training": training}


def recall_scores(delay: int, **changes: Any) -> list[float]:
    settings = {"duration": delay + 2.0 * SHOWN, "window": float(SHOWN), "n_neurons": RECALL_CELLS}
    scores = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        model = LSNNClassifier(backend="numba", seed=seed, workers=1, **settings, **changes)
        scores.append(100 * model.fit(*recall(1000, delay, rng)).score(*recall(200, delay, rng)))
    return scores


def measure_new_speakers(fsdd: str) -> list[dict[str, str]]:
    rows = []
    for data in load_digits_by_speaker(fsdd):
        speakers = sorted({name.split("_")[-2] for name in data.test_names})
        rows.append({"Test speakers": ", ".join(speakers)} | variant(data)[1])
    return rows


def measure_official_split(fsdd: str) -> tuple[list[dict[str, str]], list[dict[str, str]]]:
    digits = load_official_digits(fsdd)
    variants = {name: variant(digits, **changes) for name, changes in VARIANTS.items()}
    rows = [{"Settings": name} | row for name, (_, row) in variants.items()]
    return across_backends(variants["default"][0], digits), rows


def measure_recall() -> tuple[list[dict[str, str]], str]:
    scores = {
        "Half of the cells adapt": [recall_scores(delay) for delay in DELAYS],
        "None adapts": [recall_scores(delay, adaptive=0.0) for delay in DELAYS],
    }
    rows = [
        {"Delay": f"{delay:,} ms"} | {name: spread(runs[k]) for name, runs in scores.items()}
        for k, delay in enumerate(DELAYS)
    ]
    curves = {name: Curve(np.array(DELAYS), np.mean(runs, axis=1)) for name, runs in scores.items()}
    curves["Chance"] = Curve(np.array(DELAYS), np.full(len(DELAYS), 100 / ITEMS), "dashes")
    return rows, plot_curves(Plot("", "", "Delay (ms)", "Items recalled (%)", curves, wide=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fsdd")
    parser.add_argument("--missing", action="store_true", help="keep the page's tables and figure")
    arguments = parser.parse_args()
    speakers, backends, variants, recalled = (
        read_table("lsnn", column) if arguments.missing else []
        for column in ("Test speakers", "Run by", "Settings", "Delay")
    )
    if not (backends and variants):
        backends, variants = measure_official_split(arguments.fsdd)
    recalled, figure = (recalled, read_figure("lsnn_recall")) if recalled else measure_recall()
    publish(
        "lsnn",
        TEXT,
        markdown(speakers or measure_new_speakers(arguments.fsdd)),
        OFFICIAL_TEXT,
        markdown(backends),
        VARIANT_TEXT,
        markdown(variants),
        RECALL_TEXT,
        markdown(recalled),
        lsnn_recall=figure,
    )


if __name__ == "__main__":
    main()
