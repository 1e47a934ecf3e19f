"""The liquid on numba against Brian2's C++ standalone mode: `python -m benchmarks.liquid`."""

from importlib import import_module
from math import exp, prod
from pathlib import Path
from tempfile import TemporaryDirectory

import brian2 as b2
import numpy as np

from benchmarks.peers.clock import cpu_seconds
from experiments.common import markdown, publish
from snnexp import LiquidClassifier, LiquidForecast
from snnexp.datasets import Events
from snnexp.networks.classifiers.lsm.liquid import CELL, REFRACTORY
from snnexp.networks.timeline import LEAD_STEPS, Timeline
from snnexp.spikes import Spikes, concatenate_spikes

SAMPLES = 200
GRIDS = {1: [8, 8, 8], 10: [16, 16, 20]}
X, Y = np.random.default_rng(0).random((SAMPLES, 10, 32)) ** 4, np.arange(SAMPLES) % 2
TEXT = f"""
# The liquid against Brian2 standalone

Written by `python -m benchmarks.liquid`. CPU seconds on one core, in float32, for {SAMPLES} samples
of 32 slowly varying channels: 80 s of model time in steps of 1 ms. Both get the same wiring and
input spikes in one continuous run, and record every spike. snnexp's simulation includes feeding and
fetching them; Brian2's is its program's own run time. Brian2 also has the cheaper synapse, with two
variables in place of NEST's three. Building includes compiling for Brian2, and loading cached code
for snnexp.
"""
WHOLE_TEXT = """
Whole calls on numba, on made-up data, in CPU seconds. The usual sizes are 512 cells, 9 s of events
on 19 x 19 pooled pixels, and an AEDAT 2 file of a million events.
"""
RELEASE = """
u = U + (1 - U) * u * exp((last - t) / (tau_facil * ms))
ready = 1 - (1 - ready) * exp((last - t) / (tau_rec * ms))
CURRENT += weight * u * ready
ready -= u * ready
last = t
"""


def run_numba(model: LiquidClassifier, stimuli: list[dict]) -> tuple[float, float, int]:
    start = cpu_seconds()
    with model.session() as sim:
        # Without the restart before each sample, which the Brian2 program does not have.
        parts = model.build(sim, learning=False)
        timeline = Timeline(sim, parts, model.duration + model.rest, ["liquid"])
        sim.run(0)
        built = cpu_seconds()
        responses = [r for k in range(0, SAMPLES, 50) for r in timeline.show(stimuli[k : k + 50])]
        return built - start, cpu_seconds() - built, sum(len(r["liquid"].ids) for r in responses)


def run_brian2(model: LiquidClassifier, spikes: Spikes) -> tuple[float, float, int]:
    start, wiring, dt = cpu_seconds(), model.state_, model.timestep
    b2.device.reinit()
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.core.default_float_dtype = np.float32
    b2.prefs.codegen.cpp.extra_link_args = ["-ffast-math"]  # flushes denormals to zero
    b2.prefs.devices.cpp_standalone.extra_make_args_unix = []
    b2.defaultclock.dt = dt * b2.ms
    source = b2.SpikeGeneratorGroup(len(wiring["low"]), spikes.ids, spikes.times * b2.ms)
    cells = b2.NeuronGroup(
        len(wiring["kinds"]),
        build_exact_equations(dt),
        threshold=f"v >= {CELL['v_thresh'] - CELL['v_rest']}",
        reset="v = 0",
        refractory="pause",
        method="euler",
    )
    cells.pause = (REFRACTORY[wiring["kinds"]] + dt) * b2.ms
    monitor = b2.SpikeMonitor(cells)
    network = b2.Network(source, cells, monitor)
    for pre, rows in ((source, wiring["feeding"]), (cells, wiring["recurrent"])):
        for current, sign in (("exc_post", 1), ("inh_post", -1)):
            network.add(build_synapses(pre, cells, rows[sign * rows[:, 2] > 0], current, dt))
    network.run(SAMPLES * (model.duration + model.rest) * b2.ms, namespace={})
    with TemporaryDirectory() as directory:
        b2.device.build(directory, with_output=False)
        simulate = b2.device._last_run_time
        return cpu_seconds() - start - simulate, simulate, int(monitor.num_spikes)


def build_exact_equations(dt: float) -> str:
    """Written so that one step of Euler's method, Brian2's fastest, is the exact solution."""
    tau, lines, inputs = CELL["tau_m"], ["pause : second (constant)"], ""
    for name, fall in (("exc", CELL["tau_syn_E"]), ("inh", CELL["tau_syn_I"])):
        gain = tau * fall / (tau - fall) / CELL["cm"] * (exp(-dt / tau) - exp(-dt / fall))
        lines.append(f"d{name}/dt = {exp(-dt / fall) - 1} * {name} / dt : 1")
        inputs += f" + {gain} * {name}"
    lines.append(f"dv/dt = ({exp(-dt / tau) - 1} * v{inputs}) / dt : 1 (unless refractory)")
    return "\n".join(lines)


def build_synapses(
    pre: b2.Group, post: b2.Group, rows: np.ndarray, current: str, dt: float
) -> b2.Group:
    rows, is_dynamic = rows[np.argsort(rows[:, 0], kind="stable")], rows.shape[1] > 4
    names = ["weight", "U", "tau_rec", "tau_facil"] if is_dynamic else ["weight"]
    model = "\n".join(f"{name} : 1 (constant)" for name in names)
    model += "\nu : 1\nready : 1\nlast : second" * is_dynamic
    on_pre = (RELEASE if is_dynamic else "CURRENT += weight").replace("CURRENT", current)
    delays = np.maximum(np.round(rows[:, 3] / dt), 1) * dt * b2.ms
    shared = delays[0] if len(np.unique(delays)) == 1 else None
    synapses = b2.Synapses(pre, post, model, on_pre=on_pre, delay=shared)
    synapses.connect(i=rows[:, 0].astype(int), j=rows[:, 1].astype(int))
    synapses.set_states(dict(zip(names, np.delete(rows, 3, axis=1).T[2:], strict=True)))
    if shared is None:
        synapses.delay = delays
    if is_dynamic:
        synapses.ready = 1
    return synapses


def compare(grid: list[int]) -> dict[str, object]:
    model = LiquidClassifier(backend="numba", grid=grid).initialise(X, Y)
    trials = model.trials(X.reshape(SAMPLES, -1), np.zeros(SAMPLES))
    stimuli = [model.stimulus(trial) for trial in trials]
    run_numba(model, [{"input": s["input"].before(1)} for s in stimuli])  # fills the compile cache
    onsets = np.arange(SAMPLES) * (model.duration + model.rest) + LEAD_STEPS * model.timestep
    spikes = concatenate_spikes(s["input"].shifted(t) for s, t in zip(stimuli, onsets, strict=True))
    numba_run, brian2_run = run_numba(model, stimuli), run_brian2(model, spikes)
    if abs(numba_run[2] / brian2_run[2] - 1) > 0.1:
        raise SystemExit(f"The spike counts differ: {numba_run[2]:,} and {brian2_run[2]:,}.")
    return {
        "Cells": f"{prod(grid):,}",
        "Dynamic synapses": f"{len(model.state_['recurrent']):,}",
        "snnexp: build, simulate": f"{numba_run[0]:.2f} s, {numba_run[1]:.2f} s",
        "Brian2: build, simulate": f"{brian2_run[0]:.1f} s, {brian2_run[1]:.2f} s",
        "Speed-up in simulating": f"{brian2_run[1] / numba_run[1]:.1f}x",
        "Spikes, snnexp over Brian2": f"{numba_run[2] / brian2_run[2]:.3f}",
    }


def time_whole_calls(scale: int, grid: list[int], path: Path) -> dict[str, str]:
    rng, n_events = np.random.default_rng(0), scale * 10**6
    pairs = np.column_stack([rng.integers(2**15, size=n_events), np.arange(n_events)])
    path.write_bytes(b"#!AER-DAT2.0\r\n" + pairs.astype(">u4").tobytes())
    counts = rng.integers(100, size=(9000, 19, 19 * scale, 2), dtype=np.uint8) == 0
    model = LiquidClassifier(backend="numba", grid=grid, workers=1)
    calls = {
        f"lsm: fit and predict {SAMPLES} samples": lambda: model.fit(X, Y).predict(X),
        "lsm_forecast": lambda: LiquidForecast(backend="numba").run((counts, 1.0)),
        "Reading and pooling events": Events(path=str(path)).recording,
    }
    row = {"Size": f"{scale}x"}
    for name, call in calls.items():
        start = cpu_seconds()
        call()
        row[name] = f"{cpu_seconds() - start:.2f} s"
    return row


if __name__ == "__main__":
    np.seterr(over="ignore")  # Brian2 compares its float32 values with 1e50
    import_module("tonic.io")  # so that the first file is not timed with it
    against_brian2 = markdown([compare(grid) for grid in GRIDS.values()])
    with TemporaryDirectory() as directory:
        whole = [time_whole_calls(*size, Path(directory, "events.aedat")) for size in GRIDS.items()]
    publish("liquid_speed", TEXT, against_brian2, WHOLE_TEXT, markdown(whole))
