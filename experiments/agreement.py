"""How far nest, brian2 and numba agree on the saved default model of each network.

    python -m experiments.agreement

Each network is trained once on numba, saved, and tested on every backend. A finished network is
kept in results/runs/agreement, so running the command again goes on with the next.
Delete that folder to start afresh, as after a change to the code.
"""

import argparse
from pathlib import Path
from typing import Any

from experiments.common import RESULTS, snnexp

NETWORKS = ["diamond", "schmuker", "diehl"]
HEAD = """\
# Agreement between backends

Written by `python -m experiments.agreement`. Each default network is trained on numba with seed 0,
saved, and tested on every backend with the same wiring and input spikes. The rows with another seed
test the same weights with other input spikes and other random wiring. Distances are those of the
output layer; docs/guide/comparing.md defines the columns.

| Network | Runs | Test samples | Accuracy | Same prediction | Same output spikes \
| van Rossum | Victor-Purpura |
|---|---|--:|--:|--:|--:|--:|--:|
"""


def rows(network: str, metrics: dict[str, Any]) -> str:
    lines = ""
    for pair in metrics["between_backends"] + metrics["between_seeds"]:
        accuracies = (f"{metrics['runs'][name]['accuracy']:.1%}" for name in pair["runs"])
        output = pair["layers"]["output"]
        lines += (
            f"| {network} | {' / '.join(pair['runs'])} | {metrics['n_test']:,} "
            f"| {' / '.join(accuracies)} | {pair['predictions']:.1%} | {pair['output_spikes']:.1%} "
            f"| {output['van_rossum']:.3f} | {output['victor_purpura']:.3f} |\n"
        )
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("overrides", nargs="*", help="for training, such as dataset.n_test=50")
    arguments = parser.parse_args()
    table = HEAD
    for network in NETWORKS:
        folder = arguments.results / "runs" / "agreement" / network
        recipe = [f"network={network}", "backend=numba", "report=false", *arguments.overrides]
        snnexp(folder / "fit", *recipe)
        model = f'model="{folder / "fit" / "model.npz"}"'
        table += rows(network, snnexp(folder / "compare", "task=compare", model))
    if arguments.overrides:
        table += f"\nChanged from the defaults: `{' '.join(arguments.overrides)}`.\n"
    (arguments.results / "agreement.md").write_text(table)
    print(table)


if __name__ == "__main__":
    main()
