"""How the default networks map onto SpiNNaker, and what they are expected to score there.

    python -m experiments.spinnaker

Needs the `spinnaker` extra and the repository, whose tests hold the stand-in. Uses no board.
"""

import argparse
from copy import copy
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

from sklearn.base import clone

from experiments.common import RESULTS
from snnexp import DiamondClassifier, DiehlClassifier, SchmukerClassifier, SpikingClassifier
from snnexp.backends.choice import Spinnaker
from snnexp.backends.spinnaker import engine
from snnexp.backends.spinnaker.tables import build_quantisation_rows
from snnexp.datasets import Dataset, Split
from snnexp.tasks.mapping_check import estimate_board_score, map_network, map_training
from tests.support.spinnaker_stand_in import StandInBoard

MAPPING = """\
# SpiNNaker, without a board

Written by `python -m experiments.spinnaker`. **Nothing here ran on hardware.** Default networks on
mnist5k ({n_train:,} training and {n_test:,} test digits), seed 0. The manual defines the
columns.

## Mapping on the virtual 48-chip board

Test networks have the weights learned on numba. Seconds are wall-clock, with sPyNNaker's start.

| Network | Chips | Cores | SDRAM, MiB | Routing entries | Largest weight error \
| Events a second, busiest core | Of its budget: mean / busiest step | Substeps \
| Time scale factor | Seconds |
|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|
"""
ACCURACY = """
## Estimated accuracy

**Quantised** is numba with the weights that sPyNNaker stored. **Stand-in** is the tests' model of
the chip, which adds its fixed-point cells and its STDP, and does not reset between samples.

| Network | Trained on | Plain | Quantised | Same prediction | Stand-in |
|---|---|--:|--:|--:|--:|
"""


def mapping_row(name: str, run: engine.BoardRun, seconds: float) -> str:
    found, busiest = run.mapping, max(run.loads, key=lambda load: load.peak_share)
    error = max(row["largest_error"] for row in build_quantisation_rows(run))
    return (
        f"| {name} | {found.chips} | {found.cores} | {found.sdram_mib:.1f} "
        f"| {found.routing_entries} | {error:.2%} | {busiest.events_per_second:,.0f} "
        f"| {busiest.mean_share:.1%} / {busiest.peak_share:.0%} "
        f"| {max(load.substeps for load in run.loads)} | {run.time_scale_factor:g} "
        f"| {seconds:.0f} |\n"
    )


def on_stand_in(model: SpikingClassifier, data: Split, train: bool = False) -> float:
    model = (clone if train else copy)(model).set_params(backend=Spinnaker(host="stand-in.invalid"))
    with patch.object(engine, "launch_request", StandInBoard()):
        if train:
            model.fit(data.X_train, data.y_train)
        return float(model.score(data.X_test, data.y_test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=Path, default=RESULTS)
    results, data = parser.parse_args().results, Dataset.from_config("mnist5k").load()
    mapping, accuracy = MAPPING.format(n_train=len(data.y_train), n_test=len(data.y_test)), ACCURACY
    for network in (DiamondClassifier, SchmukerClassifier, DiehlClassifier):
        model, name = network(backend="numba", workers=1), network.name
        if network is DiamondClassifier:
            model.initialise(data.X_train, data.y_train)
            start = perf_counter()
            run = map_training(model, data)
            mapping += mapping_row(f"{name}, training", run, perf_counter() - start)
            score = on_stand_in(model, data, train=True)
            accuracy += f"| {name} | the stand-in | | | | {score:.1%} |\n"
        model.fit(data.X_train, data.y_train)
        start = perf_counter()
        run = map_network(model, data.X_test)
        mapping += mapping_row(f"{name}, testing", run, perf_counter() - start)
        found = estimate_board_score(model, run, data)
        accuracy += (
            f"| {name} | numba | {found['plain_accuracy']:.1%} | {found['accuracy']:.1%} "
            f"| {found['agreement']:.1%} | {on_stand_in(model, data):.1%} |\n"
        )
    (results / "spinnaker.md").write_text(mapping + accuracy)
    print(mapping + accuracy)


if __name__ == "__main__":
    main()
