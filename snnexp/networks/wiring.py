"""Connection patterns, drawn in NumPy so that every backend gets the same connectivity."""

from types import ModuleType
from typing import Any

import numpy as np

from snnexp.encoders import Encoder, Synchrony
from snnexp.networks.neurons import weight_unit
from snnexp.utils.memory import validate_memory

RECEPTOR_SIGNS = {"excitatory": 1, "inhibitory": -1}
BYTES_PER_NEURON_PAIR = 16  # on the backend that needs the least


def validate_connection_memory(size: int) -> None:
    """Raise InputError if lateral connections of `size` neurons exceed the memory."""
    validate_memory(f"Wiring a layer of {size:,} neurons", BYTES_PER_NEURON_PAIR * size**2)


def build_cluster_mask(n_clusters: int, pre_size: int, post_size: int) -> np.ndarray:
    """Return a (source, target) mask that is true within each of `n_clusters` clusters."""
    clusters = np.arange(n_clusters)
    return np.repeat(clusters, pre_size)[:, None] == np.repeat(clusters, post_size)


def sample_connections(
    mask: np.ndarray, probability: float, rng: np.random.Generator
) -> np.ndarray:
    """Return `mask` with each connection kept with `probability`."""
    return mask & (rng.random(mask.shape, np.float32) < probability)


def sample_cluster_connections(
    n_clusters: int, pre_size: int, post_size: int, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask that connects each target to `fraction` of its cluster's sources.

    The number of sources is rounded down, and is at least 1.
    """
    is_selected = np.arange(pre_size) < max(int(fraction * pre_size), 1)
    selection = rng.permuted(np.tile(is_selected[:, None], n_clusters * post_size), axis=0)
    return build_cluster_mask(n_clusters, pre_size, post_size) & np.tile(selection, (n_clusters, 1))


def connect(
    sim: ModuleType,
    pre: Any,
    post: Any,
    mask: np.ndarray | None,
    weight: float | np.ndarray,
    delay: float | np.ndarray,
    inhibitory: bool = False,
    label: str | None = None,
) -> Any:
    """Return a static projection where `mask` (source, target) is true; None is one to one.

    `weight` is a magnitude in nA or µS for the reference LIF cell, and is converted for the
    selected neuron model. `delay` is in ms. Both may be scalars or matrices.
    """
    return sim.Projection(
        pre,
        post,
        sim.OneToOneConnector() if mask is None else sim.ArrayConnector(mask),
        sim.StaticSynapse(weight=weight_unit(post, inhibitory) * weight, delay=delay),
        receptor_type="inhibitory" if inhibitory else "excitatory",
        label=label or f"{pre.label} to {post.label}",
    )


def build_input_layer(sim: ModuleType, encoder: Encoder, n_values: int) -> list[Any]:
    """Return the input stage: first the source "input", last one neuron per value.

    Under a synchrony code, that neuron is a coincidence detector for its group of sources.
    """
    size = encoder.size if isinstance(encoder, Synchrony) else 1
    source = sim.Population(n_values * size, sim.SpikeSourceArray(), label="input")
    if size == 1:
        return [source]
    step, ids = sim.get_time_step(), np.arange(source.size)
    memoryless = {"tau_m": step / 100, "tau_refrac": 0.0, "v_rest": 0.0, "v_reset": 0.0}
    cell = sim.IF_curr_delta(v_thresh=size - 0.5, **memoryless)
    detectors = sim.Population(n_values, cell, initial_values={"v": 0.0}, label="coincidence")
    groups = sim.FromListConnector(np.column_stack([ids, ids // size]), column_names=[])
    synapse = sim.StaticSynapse(weight=1.0, delay=step)
    return [source, sim.Projection(source, detectors, groups, synapse, label="groups"), detectors]


def build_reset_inhibition(sim: ModuleType, layers: list[Any], weight: float) -> list[Any]:
    """Return a source "clear" and its inhibitory projections onto `layers`.

    With a large `weight` (µS), one spike shunts all conductance-based cells to the same voltage,
    which removes the state left by a sample. Current-based layers are skipped.
    """
    source, delay = sim.Population(1, sim.SpikeSourceArray(), label="clear"), sim.get_time_step()
    masks = ((layer, np.ones((1, layer.size), bool)) for layer in layers if layer.conductance_based)
    return [source, *(connect(sim, source, *pair, weight, delay, True) for pair in masks)]


def connect_signed(
    sim: ModuleType, pre: Any, post: Any, weights: np.ndarray, delay: float, label: str
) -> list[Any]:
    """Return a projection for each sign that occurs in the (source, target) matrix `weights`.

    In `label`, "{}" is replaced by the receptor type.
    """
    return [
        connect(sim, pre, post, mask, abs(weights), delay, sign < 0, label.format(receptor))
        for receptor, sign in RECEPTOR_SIGNS.items()
        if (mask := sign * weights > 0).any()
    ]
