"""Diamond's default run against an ordinary PyNN script: `python -m benchmarks.diamond`."""

from collections.abc import Iterable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.peers.clock import cpu_seconds
from benchmarks.peers.description import trains
from experiments.common import markdown, publish
from snnexp import DiamondClassifier
from snnexp.datasets import Mnist5k, Split
from snnexp.networks import Trial
from snnexp.networks.timeline import LEAD_STEPS
from snnexp.spikes import Spikes

SAMPLES = 20
TEXT = f"""
# Diamond's default run against stock PyNN

Written by `python -m benchmarks.diamond`. CPU seconds on one core, with warm compile caches, to
train on 4,000 digits and test on 1,000. snnexp's time is that of a whole `fit` and `predict`,
neural gas and building included. The script builds the same populations and projections on stock
PyNN and calls `set`, `run` and `get_data` once a sample. It is timed on {SAMPLES} samples of each
kind and scaled up; its building is not counted. The last column compares the predictions on
those test samples.
"""


def stock_module(backend: str) -> Any:
    """Stock PyNN, with the two changes that a script needs for its STDP to build at all."""
    sim = import_module(f"pyNN.{backend}")

    def stdp(timing: Any, dependence: Any, weight: np.ndarray, delay: float) -> Any:
        fraction = float(backend == "nest")
        return sim.STDPMechanism(timing, dependence, None, fraction, weight.max(), delay)

    return SimpleNamespace(**vars(sim) | {"STDPMechanism": stdp})


def script(model: DiamondClassifier, trials: Iterable[Trial], learning: bool, total: int) -> tuple:
    """The estimated seconds for `total` samples, and the responses to the trials."""
    sim = stock_module(str(model.backend))
    sim.setup(model.timestep, model.timestep, max_delay=model.max_input_delay)
    parts = {part.label: part for part in model.build(sim, learning)}
    parts["output"].record("spikes")
    sim.run(model.timestep)
    built, responses = cpu_seconds(), []
    for trial in trials:
        onset = sim.get_current_time() + (LEAD_STEPS + 1) * model.timestep
        for label, spikes in model.stimulus(trial).items():
            times = trains(spikes.shifted(onset), parts[label].size)
            parts[label].set(spike_times=[sim.Sequence(train) for train in times])
        sim.run(model.duration + model.rest)
        # Stock PyNN on Brian2 raises after get_data(clear=True).
        block = parts["output"].get_data(clear=model.backend == "nest")
        fired = [t.magnitude[t.magnitude > onset] for t in block.segments[0].spiketrains]
        ids = np.repeat(np.arange(len(fired)), [len(train) for train in fired])
        responses.append({"output": Spikes(ids, np.concatenate(fired))})
    return (cpu_seconds() - built) * total / len(responses), responses


def compare(backend: str, data: Split) -> dict[str, object]:
    X, X_test = (images.reshape(len(images), -1) for images in (data.X_train, data.X_test))
    y, showings = data.y_train, np.zeros(SAMPLES)
    model = DiamondClassifier(backend=backend, workers=1, min_showings=0)
    model.fit(X[:SAMPLES], y[:SAMPLES]).predict(X[:1])  # fills the compile cache
    start = cpu_seconds()
    predictions = model.fit(X, y).predict(X_test)
    ours = cpu_seconds() - start
    training, _ = script(model, model.trials(X[:SAMPLES], showings, y), True, len(X))
    testing, seen = script(model, model.trials(X_test[:SAMPLES], showings), False, len(X_test))
    return {
        "Backend": backend,
        "Stock PyNN": f"{training + testing:,.0f} s",
        "snnexp": f"{ours:.1f} s",
        "Speed-up": f"{(training + testing) / ours:.1f}x",
        "Same prediction": f"{np.sum(model.decode_predictions(seen) == predictions[:SAMPLES])}"
        f" of {SAMPLES}",
    }


if __name__ == "__main__":
    data = Mnist5k().load()
    publish("diamond_speed", TEXT, markdown([compare(name, data) for name in ("nest", "brian2")]))
