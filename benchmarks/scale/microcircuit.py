"""The microcircuit on each simulator. Each function returns wall-clock times and the spikes."""

from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np

from snnexp.networks.circuits import microcircuit as model
from snnexp.networks.circuits.microcircuit import CELL, LABELS, Microcircuit
from snnexp.spikes import Spikes


class Measurement(NamedTuple):
    build_seconds: float
    real_time_factor: float  # after the transient
    spikes: list[Spikes]  # by population


def run_numba(network: Microcircuit, threads: int) -> Measurement:
    from snnexp.backends.choice import Numba

    network.backend = Numba(threads=threads)
    result = network.run()
    spikes = [layer.spikes for layer in result.layers.values()]
    return Measurement(result.metrics["build_seconds"], result.metrics["real_time_factor"], spikes)


def run_nest(network: Microcircuit, threads: int) -> Measurement:
    """NEST's own connection rule and distributions, and its leanest synapse with a weight."""
    import nest

    start, dt = perf_counter(), network.timestep
    nest.verbosity = nest.VerbosityLevel.ERROR
    nest.set(resolution=dt, local_num_threads=threads, rng_seed=network.seed + 1)
    parameters = {"C_m": 1000 * CELL["cm"], "tau_m": CELL["tau_m"], "t_ref": CELL["tau_refrac"]}
    parameters |= {"E_L": CELL["v_rest"], "V_reset": CELL["v_reset"], "V_th": CELL["v_thresh"]}
    parameters |= {"tau_syn_ex": CELL["tau_syn_E"], "tau_syn_in": CELL["tau_syn_I"]}
    populations = [nest.Create("iaf_psc_exp", size, parameters) for size in network.sizes]
    recorders = nest.Create("spike_recorder", len(LABELS))
    for index, cells in enumerate(populations):
        v = nest.random.normal(model.INITIAL_V_MEANS[index], model.INITIAL_V_DEVIATIONS[index])
        cells.set(I_e=1000 * network.currents[index], V_m=v)
        nest.Connect(cells, recorders[index])
    # The compact synapse model addresses at most 65,535 neurons per thread.
    suffix = "_hpc" if sum(network.sizes) < 65_000 * threads else ""
    for label in LABELS:  # one model holds at most 2**27 synapses per thread
        nest.CopyModel(f"static_synapse{suffix}", f"from_{label}")
    for target, source in np.argwhere(network.synapse_counts):
        weight, delay = 1000 * network.weights[target, source], model.DELAYS[source]
        weights = nest.random.normal(weight, abs(weight) * model.RELATIVE_WEIGHT_DEVIATION)
        delays = nest.random.normal(delay, delay * model.RELATIVE_DELAY_DEVIATION)
        synapse = {
            "synapse_model": f"from_{LABELS[source]}",
            "weight": nest.math.redraw(weights, *((0, np.inf) if weight > 0 else (-np.inf, 0))),
            "delay": nest.math.redraw(delays, dt / 2, np.inf),
        }
        rule = {"rule": "fixed_total_number", "N": int(network.synapse_counts[target, source])}
        nest.Connect(populations[source], populations[target], rule, synapse)
    nest.Simulate(dt)
    build_seconds = perf_counter() - start
    nest.Simulate(network.transient - dt)
    start = perf_counter()
    nest.Simulate(network.duration - network.transient)
    factor = 1000 * (perf_counter() - start) / (network.duration - network.transient)
    spikes = []
    for cells, events in zip(populations, recorders.events, strict=True):
        ids, times = (
            np.array(events["senders"], int) - cells[0].global_id,
            np.array(events["times"]),
        )
        order = np.lexsort((ids, times))
        spikes.append(Spikes(ids[order], times[order]))
    return Measurement(build_seconds, factor, spikes)


def run_brian2(network: Microcircuit, threads: int, device: str = "cpp_standalone") -> Measurement:
    """Standalone mode in float32, with one group of neurons and one of synapses per sign.

    Building includes drawing the synapses in NumPy, compiling and loading.
    """
    import brian2 as b2

    from benchmarks.peers.on_brian2 import standalone

    start, dt, rng = perf_counter(), network.timestep, np.random.default_rng(network.seed)
    standalone(dt, device)
    if threads > 1:
        b2.prefs.devices.cpp_standalone.openmp_threads = threads
        b2.prefs.devices.cpp_standalone.extra_make_args_unix = [f"-j{threads}"]
    tau_m, tau_syn, firsts = CELL["tau_m"], CELL["tau_syn_E"], np.r_[0, np.cumsum(network.sizes)]
    decay_m, decay_syn = np.exp(-dt / tau_m), np.exp(-dt / tau_syn)
    gain = (decay_m - decay_syn) / (1 / tau_syn - 1 / tau_m) / CELL["cm"]
    # One Euler step of these equations is the exact solution.
    equations = f"""
        dv/dt = ((v_steady - v)*{1 - decay_m} + current*{gain})/dt : 1 (unless refractory)
        dcurrent/dt = -current*{1 - decay_syn}/dt : 1
        v_steady : 1 (constant)
    """
    cells = b2.NeuronGroup(
        firsts[-1],
        equations,
        threshold=f"v >= {CELL['v_thresh']}",
        reset=f"v = {CELL['v_reset']}",
        refractory=(CELL["tau_refrac"] + dt) * b2.ms,
        method="euler",
    )
    cells.v_steady = np.repeat(
        CELL["v_rest"] + network.currents * tau_m / CELL["cm"], network.sizes
    )
    means, deviations = model.INITIAL_V_MEANS, model.INITIAL_V_DEVIATIONS
    cells.v = rng.normal(np.repeat(means, network.sizes), np.repeat(deviations, network.sizes))
    synapses = b2.Synapses(cells, cells, "w : 1 (constant)", on_pre="current_post += w")
    pre, post, weights, delays = _draw_synapses(network, firsts, rng)
    synapses.connect(i=pre, j=post)
    synapses.w, synapses.delay = weights, (delays - dt) * b2.ms  # delivery adds one step
    monitor = b2.SpikeMonitor(cells)
    whole = b2.Network(cells, synapses, monitor)
    if network.transient:
        whole.run(network.transient * b2.ms, namespace={})
    whole.run((network.duration - network.transient) * b2.ms, namespace={})
    with TemporaryDirectory() as directory:
        b2.device.build(directory, with_output=False)
        total_seconds = perf_counter() - start
        factor = 1000 * b2.device._last_run_time / (network.duration - network.transient)
        ids, times = np.array(monitor.i), np.array(monitor.t / b2.ms) + dt
    masks = ((ids >= firsts[k]) & (ids < firsts[k + 1]) for k in range(len(LABELS)))
    spikes = [Spikes(ids[mask] - firsts[k], times[mask]) for k, mask in enumerate(masks)]
    return Measurement(total_seconds - factor * network.duration / 1000, factor, spikes)


def _draw_synapses(network: Microcircuit, firsts: np.ndarray, rng: np.random.Generator) -> list:
    """Return sources, targets, weights and delays, sorted by source for Brian2's spike queue."""
    columns = []
    for source, delay in enumerate(model.DELAYS):
        counts = network.synapse_counts[:, source]
        count, size = counts.sum(), network.sizes[source]
        degrees = rng.multinomial(count, np.full(size, 1 / size))
        pre = np.repeat(np.arange(firsts[source], firsts[source + 1], dtype=np.int32), degrees)
        targets = rng.choice(len(LABELS), count, p=counts / count)
        post = rng.integers(firsts[targets], firsts[targets + 1]).astype(np.int32)
        weights = network.weights[targets, source] * rng.normal(
            1, model.RELATIVE_WEIGHT_DEVIATION, count
        )
        delays, redrawn = np.zeros(count), np.arange(count)
        while len(redrawn):
            delays[redrawn] = rng.normal(
                delay, delay * model.RELATIVE_DELAY_DEVIATION, len(redrawn)
            )
            redrawn = redrawn[delays[redrawn] < network.timestep / 2]
        delays = np.rint(delays / network.timestep).clip(min=1) * network.timestep
        columns.append((pre, post, weights.astype(np.float32), delays))
    return [np.concatenate(column) for column in zip(*columns, strict=True)]


SIMULATORS = {"numba": run_numba, "nest": run_nest, "brian2": run_brian2}
