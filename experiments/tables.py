"""Diamond and Schmuker with default settings beside their control and 5-NN, on tables.

    python -m experiments.tables [FILE.csv:LABEL ...]

Uses the tables given and three that scikit-learn ships. Each is also tried with its features on
wildly different scales, and with unbalanced classes.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.metrics import recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.common import RESULTS
from snnexp import DiamondClassifier, SchmukerClassifier
from snnexp.analysis.controls import NON_SPIKING, score_controls
from snnexp.datasets import Dataset, Samples, Split, Table
from snnexp.utils.rng import build_rng

BUNDLED = ["wine", "breast_cancer", "digits"]
HEAD = """\
# Default settings on tables

Written by `python -m experiments.tables{arguments}`. Accuracy in per cent, with the mean recall of
the classes in brackets. Networks run on numba with seed 0. A table with a split of its own is
tested on that; the others on all five stratified folds, so that every row is tested once.
Identical rows stay on one side of a split.

- **5-NN** is scikit-learn's `KNeighborsClassifier()`, on raw and on standardised features.
- **Control** is logistic regression on the receptors that both networks share, with no spikes.
- **Gap** is the worse network's accuracy minus the better 5-NN's, in points.
- **Rescaled**: each feature is shifted, and multiplied by a factor between 0.0001 and 10,000.
- **Unbalanced**: every second class keeps a fifth of its samples, in training and in testing.

| Table | Form | Tested | 5-NN raw | 5-NN standardised | Diamond | Schmuker | Control | Gap |
|---|---|--:|--:|--:|--:|--:|--:|--:|
"""


class Bundled(Dataset, name="bundled"):
    which: str

    def read(self) -> Samples:
        return Samples(*getattr(datasets, f"load_{self.which}")(return_X_y=True))


def splits(dataset: Dataset) -> Iterator[Split]:
    for fold in range(dataset.folds if dataset.read().is_test is None else 1):
        dataset.fold = fold
        yield dataset.load()


def rescaled(data: Split) -> Split:
    rng, width = build_rng(0, "scales"), data.X_train.shape[1]
    shift, factor = rng.normal(0, 100, width), 10 ** rng.uniform(-4, 4, width)
    train, test = ((X + shift) * factor for X in (data.X_train, data.X_test))
    return data._replace(X_train=train, X_test=test)


def unbalanced(data: Split) -> Split:
    def thinned(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = np.ones(len(y), bool)
        for label in np.unique(data.y_train)[1::2]:
            kept[y == label] = np.arange(np.count_nonzero(y == label)) % 5 == 0
        return X[kept], y[kept]

    return Split(*thinned(data.X_train, data.y_train), *thinned(data.X_test, data.y_test))


def row(folds: list[Split]) -> tuple[str, list[float]]:
    """Return the row's cells, and the accuracies of the classifiers and of the control."""
    models = [
        KNeighborsClassifier(),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        DiamondClassifier(backend="numba", workers=1),
        SchmukerClassifier(backend="numba", workers=1),
    ]
    labels = np.concatenate([data.y_test for data in folds])
    predictions: list[list[np.ndarray]] = [[] for _ in models]
    controls = []
    for data in folds:
        for model, parts in zip(models, predictions, strict=True):
            parts.append(model.fit(data.X_train, data.y_train).predict(data.X_test))
        controls.append(score_controls(models[-1], data, None)[NON_SPIKING]["accuracy"])
    accuracies, cells = [], []
    for answers in map(np.concatenate, predictions):
        recall = recall_score(labels, answers, labels=np.unique(labels), average="macro")
        accuracies.append(100 * np.mean(answers == labels))
        cells.append(f"{accuracies[-1]:.1f} ({100 * recall:.1f})")
    gap = min(accuracies[2:]) - max(accuracies[:2])
    control = 100 * float(np.average(controls, weights=[len(data.y_test) for data in folds]))
    text = f"{len(labels):,} | {' | '.join(cells)} | {control:.1f} | {gap:+.1f}"
    return text, [*accuracies, control]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="FILE:LABEL", help="such as my.csv:species")
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    sources: dict[str, Dataset] = {}
    for table in arguments.tables:
        path, colon, label = table.rpartition(":")
        if not colon:
            parser.error(f"add the label column: {table}:LABEL")
        sources[Path(path).stem] = Table(path=path, label=label)
    sources |= {name: Bundled(which=name) for name in BUNDLED}

    text = HEAD.format(arguments="".join(f" {Path(table).name}" for table in arguments.tables))
    accuracies = []
    for name, dataset in sources.items():
        folds = list(splits(dataset))
        variants = {
            "as it is": folds,
            "rescaled": [rescaled(data) for data in folds],
            "unbalanced": [unbalanced(data) for data in folds],
        }
        for variant, changed in variants.items():
            cells, row_accuracies = row(changed)
            accuracies.append(row_accuracies)
            line = f"| {name} | {variant} | {cells} |"
            print(line, flush=True)
            text += line + "\n"
    means = " | ".join(f"{mean:.2f}" for mean in np.mean(accuracies, axis=0))
    text += f"| **mean** | | | {means} | |\n"
    (arguments.results / "tables.md").write_text(text)


if __name__ == "__main__":
    main()
