"""One SplitMix64 generator per cell, so that a cell's random numbers depend on no other cell."""

from typing import Any

import numpy as np

from snnexp.backends.spec import NetworkSpec, PopulationSpec


def draw_split_mix(seed: Any) -> tuple[Any, ...]:
    """Return the next seed of the SplitMix64 generator, and two random numbers of 32 bits."""
    z = next_seed = np.uint64(seed) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return np.int64(next_seed), np.int64(z >> np.uint64(32)), np.int64(z & np.uint64(2**32 - 1))


def build_cell_seeds(spec: PopulationSpec, network: NetworkSpec) -> np.ndarray:
    """Return one seed per cell. The seeds differ after each reset or restart."""
    seed = np.random.SeedSequence(network.build_seed_sequence().entropy, spawn_key=[spec.index])
    return np.random.default_rng(seed).integers(2**63, size=spec.size)


def draw_uniform(seeds: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Advance `seeds[cells]`, and return one number in the open interval (0, 1) for each."""
    seeds[cells], bits, _ = draw_split_mix(seeds[cells])
    return (bits + 0.5) / 2**32
