"""The loops over single spikes. Callers import them lazily, as Numba is too slow for --help."""

import numpy as np
from numba import njit


@njit(cache=True, error_model="numpy")
def list_regular_spikes(counts: np.ndarray, phases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the id and the time (rank + phase) / count of each spike with a time below 1."""
    lengths = np.maximum(np.ceil(counts - phases), 0).astype(np.int64)
    ids, times, position = np.empty(lengths.sum(), np.int64), np.empty(lengths.sum()), 0
    for neuron in range(len(counts)):
        for rank in range(lengths[neuron]):
            ids[position], times[position] = neuron, (rank + phases[neuron]) / counts[neuron]
            position += 1
    return ids, times


@njit(cache=True)
def sort_spikes(
    ids: np.ndarray, steps: np.ndarray, step_count: int, timestep: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids and the times in ms of the unique spikes before `step_count`, in order."""
    kept_ids, kept_steps = np.empty_like(ids), np.empty_like(ids)
    count, is_sorted = 0, True
    for k in range(len(ids)):
        is_sorted &= ids[k] >= ids[max(k - 1, 0)]
        if steps[k] < step_count:
            kept_ids[count], kept_steps[count] = ids[k], steps[k]
            count += 1
    ids, whole_steps = kept_ids[:count], kept_steps[:count]
    if not is_sorted:
        ids, whole_steps = _sort_pairs(ids, whole_steps)
    whole_steps, ids = _sort_pairs(whole_steps, ids)
    times, count, previous = np.empty(len(ids)), 0, (-1, 0)
    for k in range(len(ids)):
        spike = ids[k], whole_steps[k]
        ids[count], times[count] = spike[0], spike[1] * timestep
        count += spike != previous
        previous = spike
    return ids[:count], times[:count]


@njit(cache=True)
def _sort_pairs(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort by `keys`."""
    low = high = keys[0] if len(keys) else 0
    for key in keys:
        low, high = min(low, key), max(high, key)
    positions = np.zeros(high - low + 2, np.uint64)
    for key in keys:
        positions[np.uint64(key - low + 1)] += np.uint64(1)
    positions, sorted_keys, sorted_values = (
        positions.cumsum(),
        np.empty_like(keys),
        np.empty_like(keys),
    )
    for k in range(len(keys)):
        position = positions[np.uint64(keys[k] - low)]
        positions[np.uint64(keys[k] - low)] = position + np.uint64(1)
        sorted_keys[position], sorted_values[position] = keys[k], values[k]
    return sorted_keys, sorted_values
