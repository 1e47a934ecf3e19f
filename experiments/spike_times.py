"""SpikeProp and evolution on XOR and tables, and Gaussian beside Cauchy mutation.

    python -m experiments.spike_times [--wisconsin FILE.csv] [--landsat FILE.csv]

Both tables have their labels in the column `class`. Scores are kept in results/runs/spike_times,
so an interrupted study goes on; delete that folder to measure again. It takes 45 minutes of a core.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
from joblib import Memory
from matplotlib.figure import Figure
from scipy.stats import loguniform, wilcoxon
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import (
    GridSearchCV,
    ParameterSampler,
    StratifiedShuffleSplit,
    cross_val_score,
)
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.common import RUNS, markdown, publish
from snnexp import EvolutionClassifier, SpikePropClassifier, preset
from snnexp.datasets import Dataset, Iris, Table, Xor
from snnexp.decoders.trains import first_times
from snnexp.encoders import Latency
from snnexp.errors import InputError
from snnexp.report.style import BLUE, FULL, GREY, ORANGE, create_figure

kept = Memory(RUNS / "spike_times", verbose=0).cache

REPEATS = {"iris": 10, "Wisconsin": 5, "Landsat": 5}
PUBLISHED = {"iris": 96.1}
XOR_SEEDS = range(20)
XOR_CODE = {"fields": 1, "window": 12.0, "encoder": Latency(floor=0.0), "n_hidden": 5}
XOR_CODE |= {"outputs": "single", "early": 10.0, "late": 16.0, "min_showings": 0}
MUTATIONS = {"gaussian": BLUE, "cauchy": ORANGE}
STEPS = [0.01, 0.03, 0.1, 0.3, 1.0]
MLP = make_pipeline(StandardScaler(), MLPClassifier([20], max_iter=1000))

# The defaults were tuned on rows of iris and Wisconsin, so a search on other tables replaces them.
# It was fixed before any of its scores was seen. Changing it to raise one would be tuning on test
# data. `tau` stays as published, which sets the scale of the other times.
NETWORK = {
    "fields": [2, 3, 4, 6, 8, 12],
    "field_width": [0.5, 0.7, 1.0, 1.4, 2.0],
    "window": [4.0, 8.0, 12.0, 16.0],
    "max_delay": [4.0, 8.0, 16.0],
    "early": [12.0, 15.0, 18.0],
    "late": [20.0, 23.0, 26.0],
    "initial_spread": [0.1, 0.3, 1.0],
}
SPACES = {
    "spikeprop": NETWORK
    | {"n_hidden": [5, 10, 20, 40], "terminals": [1, 2, 4, 8, 16], "batch_size": [8, 16, 32, 64]}
    | {"epochs": [1], "min_showings": [5000, 20_000], "learning_rate": loguniform(0.003, 0.3)}
    | {"jitter": [0.0, 0.5, 1.0, 2.0], "min_slope": [0.01, 0.1], "revival": [0.0, 0.003, 0.03]},
    "evolution": NETWORK
    | {"n_hidden": [3, 5, 10], "terminals": [1, 2], "batch_size": [16, 32, 64]}
    | {"epochs": [100, 300], "offspring": [25, 50], "parents": [1, 3, 6, 12]}
    | {"step": loguniform(0.03, 1), "delay_step": [0.0, 1.0, 4.0]},
}
EFFORT = {"spikeprop": (80, 2), "evolution": (30, 1)}  # candidates, and splits of each table
SEARCH_ROWS = 300  # the most to train on, and to validate on
FINALISTS, INNER_FOLDS = 6, 4  # of the nested cross-validation


@kept
def validated(model, X: np.ndarray, y: np.ndarray, n_splits: int) -> float:
    size = min(len(y) // 2, SEARCH_ROWS)
    splits = StratifiedShuffleSplit(n_splits, train_size=size, test_size=size, random_state=0)
    try:
        return cross_val_score(model, X, y, cv=splits, error_score="raise").mean()
    except InputError:  # such as delays with which no spike arrives in time
        return 0.0


def searched(model, others: list[tuple[np.ndarray, np.ndarray]]) -> list[dict]:
    """Random settings, from the best mean accuracy on the `others` to the worst."""
    count, n_splits = EFFORT[model.name]

    def score(settings: dict) -> float:
        candidate = replace(model, backend="numba", **settings)
        return np.mean([validated(candidate, X, y, n_splits) for X, y in others])

    candidates = ParameterSampler(SPACES[model.name], count, random_state=0)
    return sorted(candidates, key=score, reverse=True)


@kept
def accuracy(model, dataset: Dataset, repeat: int) -> float:
    """In per cent, over a fresh five-fold split or the data's own. Tuning used split 0."""
    right = []
    for fold in range(dataset.folds if dataset.read().is_test is None else 1):
        data = replace(dataset, fold=fold, split_seed=repeat + 1).load()
        key = next(k for k in model.get_params() if k.endswith(("seed", "random_state")))
        fitted = clone(model).set_params(**{key: repeat * dataset.folds + fold})
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            right += list(fitted.fit(*data[:2]).predict(data.X_test) == data.y_test)
    return 100 * np.mean(right)


@kept
def agreement(model, dataset: Dataset) -> dict[str, str]:
    """How often the host's output spikes, and the other simulators' answers, are NEST's."""
    data = replace(dataset, split_seed=1).load()
    model, X = clone(model).fit(*data[:2]), data.X_test
    steps = np.minimum(np.rint(output_times(model, X) / model.timestep), model.grid[1])
    host = model.forward(model.compute_input_steps(X), model.state_)[1].steps
    row = {"Samples": f"{len(X):,}", "Host's output times": f"{100 * np.mean(host == steps):.2f}"}
    nest = model.predict(X)
    for backend in ("brian2", "numba"):
        same = model.set_params(backend=backend).predict(X) == nest
        row[f"{backend}'s answers"] = f"{100 * same.mean():.2f}"
    return row


@kept
def xor(model) -> np.ndarray:
    """A row a seed: whether all four answers are right, and the summed squared error in ms²."""
    X, y = Xor().load()[:2]
    rows = []
    for seed in XOR_SEEDS:
        fitted = clone(model).set_params(seed=seed).fit(X, y)
        times = np.minimum(output_times(fitted, X), fitted.duration)
        errors = fitted.compute_errors(times / fitted.timestep, y)
        rows.append([fitted.score(X, y) == 1, np.square(errors).sum()])
    return np.array(rows)


def output_times(model, X: np.ndarray) -> np.ndarray:
    size = model.state_["output.weights"].shape[2]
    return np.array([first_times(response["output"], size) for response in model.simulate(X)])


def spread(scores: list[float]) -> str:
    return f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"


@create_figure
def figure(tables: dict, sweep: dict, iris: dict) -> Figure:
    figure = Figure(figsize=(FULL, 3.2))
    left, middle, right = figure.subplots(1, 3)
    for shift, name, colour in ((-0.15, "SpikeProp", BLUE), (0.15, "MLP", GREY)):
        for k, scores in enumerate(row[name] for row in tables.values()):
            dots(left, k + shift, scores, colour, None if k else name)
    left.plot(-0.4, PUBLISHED["iris"], "k>", label="published")
    left.set_xticks(range(len(tables)), list(tables))
    left.set(title="SpikeProp on NEST: a dot a repeat", ylabel="Test accuracy (%)")
    left.legend(loc="lower left")
    for mutation, colour in MUTATIONS.items():
        errors = np.maximum([sweep[mutation, step][:, 1] for step in STEPS], 0.01)
        low, median, high = np.percentile(errors, [25, 50, 75], axis=1)
        middle.loglog(STEPS, median, "o-", color=colour, label=mutation)
        middle.fill_between(STEPS, low, high, color=colour, alpha=0.15, linewidth=0)
    middle.set_xticks(STEPS, [f"{step:g}" for step in STEPS])
    middle.yaxis.set_major_formatter("{x:g}")
    middle.set(title="Evolution on XOR (3-5-1): median and quartiles", xlabel="network.step")
    middle.set_ylabel("Squared error (ms²; less is drawn as 0.01)")
    middle.legend()
    for k, (name, scores) in enumerate(iris.items()):
        dots(right, k, scores, MUTATIONS.get(name, GREY), None)
    right.set_xticks(range(len(iris)), [name.replace(", ", ",\n") for name in iris])
    right.set(title="Evolution on iris, defaults: a dot a repeat", ylabel="Test accuracy (%)")
    return figure


def dots(axes, x: float, scores: list[float], colour: str, label: str | None) -> None:
    axes.plot(x + np.linspace(-0.1, 0.1, len(scores)), scores, ".", color=colour, label=label)
    axes.hlines(np.mean(scores), x - 0.13, x + 0.13, color=colour)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wisconsin", metavar="FILE.csv")
    parser.add_argument("--landsat", metavar="FILE.csv")
    paths = vars(parser.parse_args())
    datasets: dict[str, Dataset] = {"iris": Iris()}
    datasets |= {k.title(): Table(path=path, label="class") for k, path in paths.items() if path}

    def scores(model, name: str) -> list[float]:
        return [accuracy(model, datasets[name], repeat) for repeat in range(REPEATS[name])]

    spikeprop, evolution = SpikePropClassifier(workers=1), EvolutionClassifier(workers=1)
    paper = preset("spikeprop_paper", workers=1)
    training = {name: dataset.load()[:2] for name, dataset in datasets.items()}
    training["wine"] = load_wine(return_X_y=True)
    chosen = {}

    def ranked(model, name: str) -> list[dict]:
        return searched(model, [table for key, table in training.items() if key != name])

    def clean_scores(model, name: str) -> list[float]:
        """With settings that no scored row has informed."""
        if name != "Landsat":  # whose test rows took no part in the defaults
            settings = ranked(model, name)[0]
            chosen[f"{model.name}, for {name}"] = settings
            model = replace(model, **settings)
        return scores(model, name)

    tables = {n: {"SpikeProp": clean_scores(spikeprop, n), "MLP": scores(MLP, n)} for n in datasets}
    table_rows = [
        {"Data": name, "Repeats": REPEATS[name], "Published": PUBLISHED.get(name, "")}
        | {"SpikeProp": spread(row["SpikeProp"]), "Worst repeat": f"{min(row['SpikeProp']):.1f}"}
        | {"MLP": spread(row["MLP"]), "Defaults": spread(scores(spikeprop, name))}
        | {"`spikeprop_paper`": spread(scores(paper, name)) if name == "iris" else ""}
        for name, row in tables.items()
    ]

    finalists = [{k: [v] for k, v in s.items()} for s in ranked(spikeprop, "iris")[:FINALISTS]]
    nested = scores(GridSearchCV(spikeprop, finalists, cv=INNER_FOLDS, n_jobs=-1), "iris")

    evolved = clean_scores(evolution, "iris")
    iris = {name: scores(replace(evolution, mutation=name), "iris") for name in MUTATIONS}
    iris["gaussian, fixed delays"] = scores(replace(evolution, delay_step=0.0), "iris")
    iris_rows = [{"Mutation": name, "Iris": spread(values)} for name, values in iris.items()]
    iris_p = wilcoxon(iris["gaussian"], iris["cauchy"]).pvalue
    keys = dict.fromkeys(key for space in SPACES.values() for key in space)
    chosen_rows = [
        {"`network.`": f"`{key}`"}
        | {name: f"{found[key]:.5g}" if key in found else "" for name, found in chosen.items()}
        for key in keys
    ]

    small = replace(evolution, **XOR_CODE, max_delay=6.0)  # to reach the output by 10 ms
    sweep = {(m, s): xor(replace(small, mutation=m, step=s)) for m in MUTATIONS for s in STEPS}
    xors = {
        "SpikeProp, defaults": xor(spikeprop),
        "`spikeprop_paper`, 3-5-1, 500 epochs": xor(replace(paper, **XOR_CODE, epochs=500)),
        **{f"Evolution, {m}, defaults": xor(replace(evolution, mutation=m)) for m in MUTATIONS},
        **{f"Evolution, {m}, 3-5-1, step {s:g}": runs for (m, s), runs in sweep.items()},
    }
    xor_rows = [
        {"Network": name, "Solved": f"{runs[:, 0].sum():.0f}"}
        | {"Median squared error (ms²)": f"{np.median(runs[:, 1]):.2f}"}
        for name, runs in xors.items()
    ]

    models = [(f"SpikeProp, {name}", spikeprop, dataset) for name, dataset in datasets.items()]
    models.append(("Evolution, iris", evolution, datasets["iris"]))
    agreement_rows = [{"Model": name} | agreement(*pair) for name, *pair in models]

    arguments = "".join(f" --{name} FILE.csv" for name, path in paths.items() if path)
    publish(
        "spike_times",
        "# SpikeProp and evolution",
        f"Written by `python -m experiments.spike_times{arguments}`. The networks of "
        "[the manual](../docs/networks/spike-times.md) are trained on the host. Every score is "
        "from NEST's spikes, and a tie counts as wrong.",
        "## SpikeProp on tables",
        "Test accuracy in per cent: mean ± standard deviation over repeats. "
        "On iris and Wisconsin (the original, 699 rows), a repeat is a five-fold cross-validation "
        "of all rows, with a new split and new seeds. Landsat has its own 2,000 test rows, so only "
        "the seed changes. In the column SpikeProp, no scored row had a part in the settings: "
        "those for iris and Wisconsin were [chosen on other tables](#settings-from-other-tables), "
        "and Landsat has the defaults. The MLP has no spikes: scikit-learn's `MLPClassifier`, with "
        "20 hidden units, on the same splits.",
        markdown(table_rows),
        f"Nested cross-validation gives **{spread(nested)} %** on iris, and {min(nested):.1f} % in "
        f"the worst repeat. There each training part chooses, by {INNER_FOLDS} folds of its own, "
        f"among the {FINALISTS} best settings from other tables. No scored row takes part in that "
        "choice, but the method was added once the table's score was known.",
        "The defaults were chosen by validation on training rows, which include four fifths of "
        "iris and Wisconsin. So the last two columns may flatter these two. The published figure "
        "is quoted second-hand, and comes from other splits. The spreads do not cover the choice "
        "of rows: 150 flowers fix an accuracy only to about 3 points either way.",
        "## Evolution on iris",
        f"With settings chosen on other tables, evolution gets **{spread(evolved)} %** in the same "
        f"ten cross-validations, and {min(evolved):.1f} % in the worst.",
        "The mutations are compared with the defaults, which were tuned on rows of iris. Gaussian "
        f"against Cauchy, paired by repeat: p = {iris_p:.2f} (Wilcoxon).",
        markdown(iris_rows),
        "## Settings from other tables",
        f"A random search draws {EFFORT['spikeprop'][0]} candidates for SpikeProp and "
        f"{EFFORT['evolution'][0]} for evolution, from the ranges in the script. It takes the one "
        f"with the best mean validation accuracy on these tables: {', '.join(training)}, "
        "without the one to be scored or Landsat's test rows. The search was fixed in advance and "
        "run once. It covers the settings below, but not the form of the algorithms, such as Adam "
        "and the scaling of features, which were developed with iris and Wisconsin at hand.",
        markdown(chosen_rows),
        "## XOR",
        f"Seeds, out of {len(XOR_SEEDS)}, that get all four cases right, and the error of the "
        "output times, summed over the cases. The defaults have receptive fields and two outputs. "
        "3-5-1 is the harder, published form: inputs at 0 or 6 ms, and one output at 10 or 16 ms. "
        "Evolution has one terminal a pair there, with delays of up to 6 ms.",
        markdown(xor_rows),
        "## Agreement with NEST",
        "Per cent that are identical, for one trained model on the test part of one split.",
        markdown(agreement_rows),
        spike_times=figure(tables, sweep, iris),
    )


if __name__ == "__main__":
    main()
