"""Named random streams of one seed, so that drawing more from one never shifts another."""

from zlib import crc32

import numpy as np


def build_rng(seed: int, name: str, *keys: int) -> np.random.Generator:
    """Return the generator of the stream `name`. Saved models depend on the names."""
    return np.random.default_rng([seed, crc32(name.encode()), *keys])


def build_sample_rng(seed: int, sample: np.ndarray, presentation_index: int) -> np.random.Generator:
    """Return a generator keyed by the sample's values, not by its position, batch or worker."""
    return build_rng(
        seed, "input", crc32(np.ascontiguousarray(sample, np.float64).data), presentation_index
    )
