"""Learning from reward, with its controls: `python -m experiments.reward`."""

from dataclasses import replace
from typing import Any

import numpy as np

from experiments.common import markdown, publish
from snnexp.networks import RewardedPatterns
from snnexp.networks.system import Curve, Plot, Result
from snnexp.plasticity import Sampling
from snnexp.report.pages.system import plot_curves
from snnexp.report.pages.systems import add_figures

NETWORK = RewardedPatterns(backend="numba")
RULES = ["reward_stdp", "sampling"]
SEEDS, FEW_SEEDS = 20, 5
TEMPERATURES = [0.0, 0.01, 0.1, 0.5, 2.0, 10.0]

TEXT = f"""
# Two patterns, learned from reward

Written by `python -m experiments.reward`, on numba, with seeds 0 to {SEEDS - 1}. The defaults were
chosen on seeds from 100. Each seed draws its own patterns, trains on {NETWORK.trials:,} trials and
is tested on {NETWORK.test_trials} fresh ones with fixed weights. Chance is 50 %. Both rules are
computed on the host from the simulated spikes. Means have their standard error. The first figure is
the mean over seeds during training.
"""
HEAT = f"""
Synaptic sampling by temperature, on {FEW_SEEDS} seeds. Turnover is the share of the possible
synapses that are present at just one end of a block of 50 trials (30 s), in the second half of
training. The last column starts with no synapse at all (`network.initial_weight=0`), so only
diffusion can grow one. The second figure is seed 0 at the default temperature, 0.1.
"""


def runs(n_seeds: int, **settings: Any) -> list[Result]:
    return [replace(NETWORK, seed=seed, **settings).run() for seed in range(n_seeds)]


def mean(results: list[Result], key: str = "accuracy") -> str:
    values = 100 * np.array([result.metrics[key] for result in results])
    return f"{values.mean():.1f} ± {values.std(ddof=1) / np.sqrt(len(values)):.1f} %"


def row(name: str, results: list[Result]) -> dict[str, str]:
    scores = np.array([result.metrics["accuracy"] for result in results])
    return {
        "Rule": name,
        "Before": mean(results, "untrained_accuracy"),
        "After": mean(results),
        "Range": f"{scores.min():.1%} to {scores.max():.1%}",
        "Seeds at 90 % or more": f"{np.sum(scores >= 0.9)} of {len(scores)}",
    }


def heat_row(temperature: float) -> dict[str, Any]:
    rule = Sampling(temperature=temperature)
    results = runs(FEW_SEEDS, rule=rule)
    return {
        "Temperature": f"{temperature:g}",
        "Accuracy": mean(results),
        "Connected": mean(results, "connected"),
        "Turnover": mean(results, "turnover"),
        "Accuracy from no synapses": mean(runs(FEW_SEEDS, rule=rule, initial_weight=0.0)),
    }


def figure(result: Result, name: str) -> Plot:
    figures = add_figures(NETWORK, result).figures
    return next(f for f in figures if isinstance(f, Plot) and f.name == name)


def curve(results: list[Result]) -> Curve:
    curves = [figure(result, "learning").curves["accuracy"] for result in results]
    return Curve(curves[0].x, np.mean([c.y for c in curves], axis=0))


def on_nest(rule: str, numba: Result) -> dict[str, str]:
    (nest,) = runs(1, rule=rule, backend="nest")
    same = np.mean(nest.arrays["rewards"] == numba.arrays["rewards"])
    return {
        "Seed 0": rule,
        "Accuracy on NEST": f"{nest.metrics['accuracy']:.1%}",
        "On numba": f"{numba.metrics['accuracy']:.1%}",
        "Training trials with the same reward": f"{same:.1%}",
    }


if __name__ == "__main__":
    results = {
        rule + ", shuffled" * shuffled: runs(SEEDS, rule=rule, shuffle_reward=shuffled)
        for shuffled in (False, True)
        for rule in RULES
    }
    curves = {name: curve(found) for name, found in results.items()}
    results["reward_stdp, no critic"] = runs(SEEDS, critic_rate=0.0)
    publish(
        "reward",
        TEXT,
        markdown([row(name, found) for name, found in results.items()]),
        markdown([on_nest(rule, results[rule][0]) for rule in RULES]),
        HEAT,
        markdown([heat_row(temperature) for temperature in TEMPERATURES]),
        reward_learning=plot_curves(Plot("", "", "Trial", "Right answers", curves, wide=True)),
        reward_turnover=plot_curves(figure(results["sampling"][0], "turnover")),
    )
