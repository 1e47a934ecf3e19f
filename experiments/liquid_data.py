"""The liquid on sounds and events: `python -m experiments.liquid_data FSDD NMNIST [CLIP ...]`."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from time import process_time

import numpy as np

from experiments.common import markdown, publish
from experiments.pages import read_figure, read_table
from snnexp import LiquidClassifier, LiquidForecast
from snnexp.datasets import Events, Sounds, Split
from snnexp.datasets.folds import select_fold
from snnexp.networks.classifier import to_class_labels
from snnexp.networks.classifiers.lsm.classifier import READOUT_POPULATIONS
from snnexp.networks.classifiers.lsm.liquid import NO_LIQUID_CONTROL
from snnexp.networks.system import Curve, Plot
from snnexp.report.pages.system import plot_curves

Runs = Iterable[tuple[Split, int]]  # the data and the seed of each run

DIGIT, BY_SPEAKER = r"(\d)_[a-z]+_", "spoken digits, new speakers"
SEEDS, FOLDS, WINDOWS = range(3), 5, (5.0, 50.0)
TEXT = """
# The liquid on sounds and events

Written by `python -m experiments.liquid_data FSDD NMNIST CLIP ...`, with default settings on
numba. These were chosen on validation parts of the training data. Times are CPU seconds on one
core, to train and test once.

The spoken digits (Jackson and contributors) are tested in two ways. "New speakers" is
`dataset=spoken_digits`: each of three folds trains on four speakers and tests on the other two. The
settings were chosen with clips of all six. The other row and the figure use the official split,
`dataset=spoken_digits_official`: 2,700 and 300 clips by the same six speakers.

N-MNIST (Orchard and others 2015) is its first 1,000 training and
first 100 test recordings, pooled and cut into five stratified folds; the 1,000 also served in
choosing settings. The figure has the answers as they stand while a sample is still being played.
"""
FORECAST_TEXT = """
## The next events

Mean squared error of the events in each pooled pixel, polarity and window, over that of "same as
the last window". The read-out is fitted on the first 60 % of a recording and tested on the rest.
It sees the liquid and the pixel's last count; "no liquid" has the filtered input in the liquid's
place.
"""


def trial(data: Split, seed: int) -> tuple[np.ndarray, float]:
    """The accuracy at each moment with the liquid and without, and the seconds taken."""
    start = process_time()
    model = LiquidClassifier(backend="numba", seed=seed, workers=1).fit(*data[:2])
    responses = list(model.simulate(data.X_test, ["input"]))
    seconds = process_time() - start
    answers = [
        [model.decode_predictions_at(responses, t, k) for t in model.moments_]
        for k in READOUT_POPULATIONS
    ]
    return (to_class_labels(np.array(answers), model.classes_) == data.y_test).mean(
        axis=-1
    ), seconds


def folds_of(data: Split) -> list[Split]:
    X, y = np.r_[data.X_train, data.X_test], np.r_[data.y_train, data.y_test]
    held = (select_fold(y, None, FOLDS, fold, seed=0) for fold in range(FOLDS))
    return [Split(X[~test], y[~test], X[test], y[test]) for test in held]


def forecasts(path: str) -> list[dict[str, object]]:
    data, rows = LiquidForecast().read(Events(path=path)), []
    for window in WINDOWS:
        start = process_time()
        found = LiquidForecast(backend="numba", window=window).run(data).metrics
        rows.append(
            {
                "Recording": f"{Path(path).stem}, {len(data[0]) / 1000:.1f} s",
                "Window": f"{window:g} ms",
                "Windows tested": found["n_test"],
                "Liquid": f"{found['relative_error']:.3f}",
                "Windows won": f"{found['windows_won']:.0%}",
                "Without the last count": f"{found['liquid_alone']:.3f}",
                "No liquid": f"{found['without_liquid']:.3f}",
                "Time": f"{process_time() - start:.1f} s",
            }
        )
    return rows


def load_digits_by_speaker(path: str) -> list[Split]:
    """Return the three folds of dataset=spoken_digits, which test each speaker once."""
    digits = Sounds(path=path, label_by=DIGIT, group_by=r"\d_([a-z]+)_", folds=3)
    return [replace(digits, fold=fold).load() for fold in range(digits.folds)]


def load_official_digits(path: str) -> Split:
    return Sounds(path=path, label_by=DIGIT, test_by=r"_[0-4]\.wav").load()


def measure_study(name: str, over: str, runs: Runs) -> tuple[dict[str, str], dict[str, Curve]]:
    accuracy, seconds = map(np.array, zip(*(trial(*run) for run in runs), strict=True))
    row, curves = {"Data": name, "Mean (range) of": over}, {}
    for title, scores in zip(
        ("liquid", NO_LIQUID_CONTROL), 100 * accuracy.swapaxes(0, 1), strict=True
    ):
        last, moments = scores[:, -1], np.linspace(0, 100, scores.shape[1] + 1)[1:]
        row[title.capitalize()] = f"{last.mean():.1f} % ({last.min():.1f} to {last.max():.1f})"
        label, style = (name, "line") if title == "liquid" else (f"{name}, no liquid", "dashes")
        curves[label] = Curve(moments, scores.mean(0), style)
    return row | {"Time": f"{seconds.mean():.1f} s"}, curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fsdd")
    parser.add_argument("nmnist")
    parser.add_argument("clips", nargs="*")
    parser.add_argument("--missing", action="store_true", help="keep the page's rows and figure")
    arguments = parser.parse_args()
    studies: dict[str, tuple[str, Callable[[], Runs]]] = {
        BY_SPEAKER: ("3 folds", lambda: zip(load_digits_by_speaker(arguments.fsdd), repeat(0))),
        "spoken digits": (
            "seeds 0 to 2",
            lambda: zip(repeat(load_official_digits(arguments.fsdd)), SEEDS),
        ),
        "N-MNIST": (
            "5 folds",
            lambda: zip(folds_of(Events(path=arguments.nmnist).load()), repeat(0)),
        ),
    }
    rows = {r["Data"]: r for r in read_table("liquid_data", "Data")} if arguments.missing else {}
    is_partial, curves = bool(rows), {}
    for name, (over, load_runs) in studies.items():
        if name not in rows:
            rows[name], study_curves = measure_study(name, over, load_runs())
            curves |= {} if name == BY_SPEAKER else study_curves
    if is_partial:
        figure, predicted = read_figure("liquid_over_time"), read_table("liquid_data", "Recording")
    else:
        figure = plot_curves(
            Plot("", "", "Share of the sample played (%)", "Accuracy (%)", curves, True)
        )
        predicted = [row for clip in arguments.clips for row in forecasts(clip)]
    ending = [FORECAST_TEXT, markdown(predicted)] if predicted else []
    table = markdown([rows[name] for name in studies])
    publish("liquid_data", TEXT, table, *ending, liquid_over_time=figure)


if __name__ == "__main__":
    main()
