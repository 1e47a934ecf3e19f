"""Every local rule, measured on each simulator: `python -m experiments.rules`."""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.common import markdown, publish
from snnexp.backends.capabilities import CAPABILITIES
from snnexp.backends.choice import Backend, Numba
from snnexp.datasets import Iris, Mnist, Mnist5k
from snnexp.networks import AssociationClassifier, Conditioning, RateTable, Window
from snnexp.networks.system import Curve, Plot, Result
from snnexp.plasticity import Rule, Stdp
from snnexp.report.pages.system import plot_curves
from snnexp.report.style import COLOURS, FULL, create_figure

BACKENDS: dict[str, str | Backend] = {
    "nest": "nest",
    "brian2": "brian2",
    "numba": Numba(precision="float64"),
}
SEEDS = range(10)
WINDOWS = {
    "asymmetric": Stdp(),
    "anti-Hebbian": Stdp(window="anti_hebbian"),
    "symmetric": Stdp(window="symmetric"),
    "potentiating": Stdp(window="potentiating"),
    "depressing": Stdp(window="depressing"),
}
VARIANTS = {
    "all pairs": Stdp(),
    "nearest spike": Stdp(pairing="nearest"),
    "restricted": Stdp(pairing="restricted"),
    "multiplicative": Stdp(mu_plus=1.0, mu_minus=1.0),
    "non-Hebbian": Stdp(per_pre=0.002, per_post=-0.006, per_second=-0.02),
}
RATE_RULES = ("hebb", "hebb_decay", "pre_gated", "post_gated", "covariance")
CLASSIFYING = ("stdp", *RATE_RULES)

WINDOW_TEXT = """
# Local learning rules

Written by `python -m experiments.rules`. [The manual](../docs/networks/rules.md) defines the rules.

## STDP windows

`network=window` pairs real spikes at 61 lags, from a weight of 0.5. The first five rows pair one
spike with one. The other five use the asymmetric window and three spikes a side, 25 ms apart. A
cell says where the rule ran, and gives the largest difference from the formula as a share of the
largest weight. numba is in double precision. The last column is the capability check alone:
nothing ran on a board.
"""
RATE_TEXT = """
## Rate rules

`network=rate_table` on NEST: the weight change in 200 ms, with each cell on (50 Hz) or off. All
five are computed on the host. Brian2 and numba differ from these figures by at most {:.1g}.
"""
CONDITIONING_TEXT = f"""
## Conditioning

`network=conditioning`: the share of tests in which a stimulus alone evokes the response that it was
paired with, and the one that it was not, after 30 pairings. A cell has the means over {len(SEEDS)}
seeds, or on Brian2 the first seed. Before pairing, {{:.0%}} of all tests had a response. With the
teacher 5 ms after the stimulus, the anti-Hebbian and depressing windows should learn nothing.
"""
CLASSIFYING_TEXT = """
## Association as a classifier

`network=association` on numba, one epoch: test accuracy, as the mean and range over three seeds.
The network's settings were chosen on validation splits. No setting of a rule is given.
"""


def windows(rules: dict[str, Stdp], burst: int) -> dict[str, dict[str, Result]]:
    return {
        name: {k: Window(backend=b, rule=rule, burst=burst).run() for k, b in BACKENDS.items()}
        for name, rule in rules.items()
    }


def window_row(name: str, rule: Rule, results: dict[str, Result]) -> dict[str, str]:
    lacking = Window(backend="spinnaker", rule=rule).needs() - CAPABILITIES["spinnaker"]
    cells = {
        k: "{learned_on}, {greatest_error:.0e}".format(**r.metrics) for k, r in results.items()
    }
    verdict = f"refused: no `{min(lacking)}`" if lacking else "accepted"
    return {"Rule": name, **cells, "spinnaker": verdict}


@create_figure
def window_grid(measured: dict[str, dict[str, Result]]) -> Figure:
    figure = Figure((FULL, 5.2))
    panels = figure.subplots(len(BACKENDS), len(measured), sharex=True, sharey=True)
    for column, (name, results) in zip(panels.T, measured.items(), strict=True):
        column[0].set_title(name)
        for axes, (backend, result) in zip(column, results.items(), strict=True):
            lags, changes, formula = (result.arrays[k] for k in ("lags", "changes", "formula"))
            axes.plot(lags, formula, color=COLOURS[1], lw=1, label="formula")
            axes.plot(lags, changes, "o", color=COLOURS[0], ms=2, label="measured")
            place = f"{backend}\n{result.metrics['learned_on']}"
            axes.text(0.03, 0.97, place, transform=axes.transAxes, va="top", size="small")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    figure.supxlabel("Lag from the presynaptic to the postsynaptic spike (ms)", size="medium")
    figure.supylabel("Weight change", size="medium")
    return figure


def rate_section() -> list[str]:
    rows, difference = [], 0.0
    for name in RATE_RULES:
        probes = (RateTable(backend=b, rule=name, rates=[50.0, 0.0]) for b in BACKENDS.values())
        tables = np.array([probe.run().arrays["changes"].ravel() for probe in probes])
        difference = max(difference, np.ptp(tables, axis=0).max())
        cases = (f"pre {pre}, post {post}" for pre in ("on", "off") for post in ("on", "off"))
        cells = {k: f"{v:+.2f}" if v else "0" for k, v in zip(cases, tables[0], strict=True)}
        rows.append({"Rule": f"`{name}`", **cells})
    return [RATE_TEXT.format(difference), markdown(rows)]


def conditioning_section() -> tuple[list[str], Plot]:
    cases: dict[str, dict[str, Any]] = {name: {"rule": rule} for name, rule in WINDOWS.items()}
    cases["anti-Hebbian, teacher 20 ms early"] = cases["anti-Hebbian"] | {"lag": -20.0}
    cases |= {f"`{name}`": {"rule": name} for name in RATE_RULES}
    rows, before, curves = [], [], {}
    for name, settings in cases.items():
        row = {"Rule": name}
        for label, backend in BACKENDS.items():
            seeds = SEEDS[:1] if label == "brian2" else SEEDS
            runs = [Conditioning(backend=backend, seed=s, **settings).run().arrays for s in seeds]
            paired, unpaired = (np.mean([r[k] for r in runs], 0) for k in ("paired", "unpaired"))
            row[f"{label}: paired / unpaired"] = f"{paired[-1]:.0%} / {unpaired[-1]:.0%}"
            before += [paired[0], unpaired[0]]
            if label == "nest" and name in ("asymmetric", "symmetric", "`hebb`", "`covariance`"):
                curves[name.strip("`")] = Curve(runs[0]["pairings"], paired)
        rows.append(row)
    figure = Plot("", "", "Pairings", "Share of tests with a response", curves)
    return [CONDITIONING_TEXT.format(max(before)), markdown(rows)], figure


def classifying_section(mnist: str | None) -> list[str]:
    rows = [{"Rule": f"`{rule}`"} for rule in CLASSIFYING]
    for dataset in (Iris(), Mnist5k(), Mnist(path=mnist)):
        data = dataset.load()
        for row, rule in zip(rows, CLASSIFYING, strict=True):
            models = (
                AssociationClassifier(backend="numba", workers=1, seed=seed, rule=rule)
                for seed in range(3)
            )
            scores = 100 * np.array(
                [m.fit(data.X_train, data.y_train).score(data.X_test, data.y_test) for m in models]
            )
            cell = f"{scores.mean():.1f} % ({scores.min():.1f} to {scores.max():.1f})"
            row[f"{dataset.name}, {len(data.y_test):,} test samples"] = cell
    return [CLASSIFYING_TEXT, markdown(rows)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", help="a local copy, in place of the download")
    mnist = parser.parse_args().mnist
    single, bursts = windows(WINDOWS, 1), windows(VARIANTS, 3)
    rules = WINDOWS | VARIANTS
    conditioning, acquisition = conditioning_section()
    publish(
        "rules",
        WINDOW_TEXT,
        markdown(
            [window_row(name, rules[name], found) for name, found in (single | bursts).items()]
        ),
        *rate_section(),
        *conditioning,
        *classifying_section(mnist),
        rules_windows=window_grid(single),
        rules_pairing=window_grid(bursts),
        rules_conditioning=plot_curves(acquisition),
    )
