"""What each neuron model and each code costs: `python -m benchmarks.neurons`."""

from time import process_time
from typing import Any

import numpy as np

from experiments.codes import CODES
from experiments.common import markdown, publish
from experiments.neurons import STEP, Bench
from snnexp.backends.capabilities import CAPABILITIES
from snnexp.backends.choice import Backend
from snnexp.datasets import Mnist5k
from snnexp.encoders import Encoder
from snnexp.networks.classifiers.diamond import CELL
from snnexp.networks.neurons import CELL_TYPES
from snnexp.utils.rng import build_rng

SIZES = 1000, 10_000
ENOUGH = 0.25  # CPU seconds a measurement
WARM_UP = 2.0  # ms
TEXT = f"""
# What the neuron models and codes cost

Written by `python -m benchmarks.neurons`. CPU nanoseconds for one step of {STEP} ms of one neuron,
in populations of {SIZES[0]:,} / {SIZES[1]:,}, without building and compiling. The cells are
unconnected, start at random potentials, and get currents of 0.2 to 0.6 nA that make them fire.
numba runs in float32, and Brian2 in its runtime mode.
"""
CODES_TEXT = "CPU ms to encode one digit, and ten side by side, at up to 150 Hz for 180 ms."


def step_cost(bench: Bench, backend: str, size: int) -> float:
    with Backend.from_config(backend).session(STEP, 0) as sim:
        cell = CELL | {"i_offset": np.linspace(0.2, 0.6, size)}
        bench.layer(sim, size, "cells", cell, v=build_rng(0, "v").uniform(-70, -50, size))
        sim.run(WARM_UP)
        start, steps = process_time(), 0
        while process_time() - start < ENOUGH:
            sim.run((steps + 10) * STEP)
            steps += steps + 10
        return 1e9 * (process_time() - start) / (steps * size)


def model_row(neuron: Any, synapse: Any) -> dict[str, str]:
    bench, row = Bench(neuron=neuron, synapse=synapse), {"Model": neuron, "Synapse": synapse}
    for backend in "nest", "brian2", "numba":
        able = bench.cell_type(CELL) in CAPABILITIES[backend]
        costs = (f"{step_cost(bench, backend, size):,.1f}" for size in SIZES)
        row[backend] = " / ".join(costs) if able else "refused"
    return row


def code_row(name: str, digits: np.ndarray) -> dict[str, str]:
    code, rng, row = Encoder.from_config(name), build_rng(0, name), {"Code": name}
    for values in digits[0], digits.ravel():
        start = process_time()
        for _ in range(10):
            code.encode(150 * code.spread(values), 180.0, 0.5, rng)
        row[f"{len(values):,} values"] = f"{100 * (process_time() - start):.2f}"
    return row


if __name__ == "__main__":
    digits = Mnist5k().load().X_train[:10].reshape(10, -1) / 255
    models = markdown([model_row(*choice) for choice in CELL_TYPES])
    publish(
        "neuron_costs", TEXT, models, CODES_TEXT, markdown([code_row(c, digits) for c in CODES])
    )
