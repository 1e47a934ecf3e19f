"""The random numbers of stochastic synapses. NumPy draws them from the network's generator."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array


class ReleaseSampler:
    """Sets the variable `released` of the synapses whose sources fire.

    `variables` are the synapses' arrays, with times in steps. A shared variable has one element.
    """

    def __init__(
        self,
        variables: dict[str, np.ndarray],
        pre: np.ndarray,
        source_count: int,
        rng: np.random.Generator,
        push: Callable[[np.ndarray], None],
    ) -> None:
        self._variables, self._rng, self._push = variables, rng, push
        entries = np.ones(len(pre), bool), (pre, np.arange(len(pre)))
        self._synapses_by_source = csr_array(entries, (source_count, len(pre)))

    def push_spikes(self, sources: np.ndarray) -> None:
        """Draw the releases for one spike of each of `sources`, and queue these spikes."""
        synapses, variables = self._synapses_by_source[sources].indices, self._variables
        values = {name: array[synapses % len(array)] for name, array in variables.items()}
        if "p" in values:
            changes = {"released": self._rng.binomial(1, values["p"])}
        else:
            changes = self._draw_quantal(values)
        for name, changed in changes.items():
            variables[name][synapses] = changed
        self._push(sources)

    def _draw_quantal(self, v: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """See `snnexp.backends.standard_models.release`."""
        is_first, facilitates = v["t_source"] < 0, v["tau_facil"] > 0
        elapsed = np.where(is_first, 0, v["now"] - v["t_source"])
        decay = facilitates * np.exp(-elapsed / np.where(facilitates, v["tau_facil"], 1))
        use = np.where(is_first, v["u"], v["U"] + v["u"] * (1 - v["U"]) * decay)
        depleted = (v["n"] - v["a"]).astype(int)
        available = v["a"] + self._rng.binomial(depleted, -np.expm1(-elapsed / v["tau_rec"]))
        released = self._rng.binomial(available.astype(int), use)
        return {"released": released, "a": available - released, "u": use, "t_source": v["now"]}
