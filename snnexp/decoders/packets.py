"""Tracking of a pulse packet, a volley of nearly synchronous spikes, along a chain of groups."""

from collections.abc import Sequence

import numpy as np

MAX_INTERVAL = 1.0  # ms between packet spikes for 100 neurons; inversely proportional to group size
MIN_PACKET_FRACTION = 0.1  # of the group size; background spikes form smaller clusters
SEARCH_WINDOW = np.array([-10.0, 20.0])  # ms relative to the expected arrival time


def track_packet(
    groups: Sequence[np.ndarray], group_size: int, start: float, delay: float
) -> np.ndarray:
    """Find the packet in each group.

    Parameters
    ----------
    groups : sequence of ndarray
        The sorted spike times of each group, in ms.
    group_size : int
        The number of neurons per group.
    start, delay : float
        The time of the input packet and the synaptic delay between groups, in ms.

    Returns
    -------
    ndarray of shape (groups, 3)
        The spike count, standard deviation (ms) and mean time (ms) of the packet. Rows are
        (0, NaN, NaN) from the first group without a packet.
    """
    path, time = np.tile([0, np.nan, np.nan], (len(groups), 1)), start
    for row, times in zip(path, groups, strict=True):
        first, last = times.searchsorted(time + delay + SEARCH_WINDOW)
        is_boundary = np.diff(times[first:last]) > MAX_INTERVAL * 100 / group_size + 1e-9
        packet = max(np.split(times[first:last], 1 + np.flatnonzero(is_boundary)), key=len)
        if len(packet) < MIN_PACKET_FRACTION * group_size:
            break
        time = packet.mean()
        row[:] = len(packet), packet.std(), time
    return path


def compute_critical_size(sizes: np.ndarray, survival: np.ndarray) -> float | None:
    """Return the Spearman-Kärber estimate of the packet size with 50 % survival.

    Return None unless `survival` crosses 0.5 within the ascending `sizes`.
    """
    if not survival[0] < 0.5 < survival[-1]:
        return None
    return float(sizes[-1] - np.trapezoid(survival, sizes))
