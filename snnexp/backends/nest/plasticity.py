"""STDP on NEST. Reading and writing weights accounts for the updates that are still pending."""

from contextlib import suppress

import numpy as np

from snnexp.backends.connectivity.connections import Values, select_values
from snnexp.backends.nest.kernel import nest, set_connection_status, set_node_columns
from snnexp.backends.nest.pending_updates import TRACE_HORIZON, PendingUpdate, SpikeHistory
from snnexp.backends.nest.projections import NestProjection
from snnexp.backends.spec import ALL_SYNAPSES, ProjectionSpec, SynapseIndices
from snnexp.errors import UnsupportedError
from snnexp.utils.time_grid import to_steps

_EPSILON = 1e-100  # replaces 0 where NEST divides by a value or requires its sign
# Scales NEST's Wmax where the stored weight only decreases and may have to start above its bound.
_HEADROOM = 2.0**20
_TOLERANCE = 1e-9  # of w_max - w_min
_MODELS = {
    "SpikePairRule": "stdp_synapse_lbl",
    "SpikeNearestPairRule": "stdp_nn_symm_synapse_lbl",
    "SpikeRestrictedPairRule": "stdp_nn_restr_synapse_lbl",
    "Vogels2011Rule": "vogels_sprekeler_synapse_lbl",
}


def is_nearest(spec: ProjectionSpec) -> bool:
    """Return whether `spec` has STDP that pairs a spike with at most one of the other side."""
    return spec.is_plastic and spec.timing_rule not in ("SpikePairRule", "Vogels2011Rule")


class NestStdpProjection(NestProjection):
    """STDP synapses. NEST's lower bound is 0, so a parallel static synapse carries w_min.

    NEST clips only at 0 before it transmits. With A_minus < 0, a synapse is therefore mirrored: the
    static synapse carries w_max, and the plastic one the distance from w_max, with opposite sign.
    """

    _can_store_negative = True

    def __init__(self, spec: ProjectionSpec, label: int, node_ids: np.ndarray, dt: float) -> None:
        self.model, self._is_nearest = _MODELS[str(spec.timing_rule)], is_nearest(spec)
        self._is_restricted = spec.timing_rule == "SpikeRestrictedPairRule"
        p, size = self._get_parameters(spec), spec.synapse_count
        self._is_mirrored = np.less(p["A_minus"], 0)[()]
        self._validate_amplitudes(p, self._is_mirrored)
        super().__init__(spec, label, node_ids, dt)
        base, _ = self._get_range(ALL_SYNAPSES)
        if np.any(base):
            self._connect(NestProjection.model, {"weight": base * self.scale})
        max_tau = max(np.max(p["tau_plus"]), np.max(p["tau_minus"]))
        self._horizon = int(to_steps(TRACE_HORIZON * max_tau + spec.max_delay, dt))
        self.history = SpikeHistory(len(self.pre_ids), self._horizon)
        self._index_maps = np.full((2, len(node_ids)), -1)
        for index_map, ids in zip(self._index_maps, (self.pre_ids, self.post_ids), strict=True):
            index_map[ids] = np.arange(len(ids))
        # Copies of NEST's values, valid until it delivers a spike of `_cached_steps` or later.
        self._stored = np.full(size, self._to_fraction(p["weight"], ALL_SYNAPSES))
        self._trace = np.full(size, float(self._is_nearest))
        self._cached_steps = np.zeros(size, np.int64)
        self.frozen_synapses = np.empty(0, np.int64)  # their amplitudes are 0 for the next step

    def _validate_amplitudes(self, p: dict[str, Values], is_mirrored: Values) -> None:
        a_plus, a_minus = p["A_plus"], p["A_minus"]
        if np.any(np.where(is_mirrored, a_minus > 0, a_minus < 0)):
            raise UnsupportedError(
                "nest cannot change the sign of A_minus after run(). Use backend=numba."
            )
        plus_varies, minus_varies = p["mu_plus"] != 0, p["mu_minus"] != 0
        is_invalid = np.logical_and(is_mirrored, plus_varies | minus_varies)
        if np.any(is_invalid | (np.less(a_plus, 0) & minus_varies)):
            raise UnsupportedError(
                "nest requires AdditiveWeightDependence to keep weights within their bounds with "
                "A_plus < 0 or A_minus < 0. Use backend=numba."
            )

    def validate_targets(self) -> None:
        """Require equal receptors for a mirrored synapse, whose two parts use different ones."""
        if not np.any(self._is_mirrored):
            return
        for target, indices in self.spec.post.members:
            p = target.parameters
            taus = [p[name][indices] for name in ("tau_syn_E", "tau_syn_I") if name in p]
            if target.conductance_based or (taus and not np.array_equal(*taus)):
                raise UnsupportedError(
                    f"nest can run STDP with A_minus < 0 onto {target.label} only if its cells are "
                    "current-based with tau_syn_E equal to tau_syn_I. Use backend=numba."
                )

    def _translate_parameters(self) -> dict[str, Values]:
        p, span = self.parameters, self._get_span(ALL_SYNAPSES)
        return {
            "weight": np.maximum(self._to_fraction(p["weight"], ALL_SYNAPSES), _EPSILON) * span,
            **{name: p[name] for name in ("tau_plus", "mu_plus", "mu_minus")},
            **self._compute_rates(ALL_SYNAPSES),
        }

    def _select_parameters(self, synapses: SynapseIndices) -> dict[str, Values]:
        return {k: select_values(v, synapses) for k, v in self.parameters.items() if k != "weight"}

    def _get_range(self, synapses: SynapseIndices) -> tuple[Values, Values]:
        """Return the weights for which NEST stores the fractions 0 and 1."""
        w_min, w_max = (select_values(self.parameters[k], synapses) for k in ("w_min", "w_max"))
        is_mirrored = select_values(self._is_mirrored, synapses)
        return np.where(is_mirrored, w_max, w_min)[()], np.where(is_mirrored, w_min, w_max)[()]

    def _get_span(self, synapses: SynapseIndices) -> Values:
        base, end = self._get_range(synapses)
        return (end - base) * select_values(self.scale, synapses)

    def _to_fraction(self, weights: Values, synapses: SynapseIndices) -> Values:
        base, end = self._get_range(synapses)
        return (weights - base) / (end - base)

    def _compute_rates(self, synapses: SynapseIndices, **amplitudes: Values) -> dict[str, Values]:
        """Return NEST's lambda (a fraction of Wmax), alpha (relative to lambda) and Wmax."""
        p = self._select_parameters(synapses) | amplitudes
        a_plus, mu_plus, fraction = p["A_plus"], p["mu_plus"], 1 - p["w_min"] / p["w_max"]
        sign = np.where(select_values(self._is_mirrored, synapses), -1, 1)
        gain = np.where(a_plus == 0, _EPSILON, sign * a_plus * fraction ** (mu_plus - 1))[()]
        ceiling = np.where((gain < 0) & (mu_plus == 0), _HEADROOM, 1.0)[()]
        return {
            "lambda": gain / ceiling,
            "alpha": sign * p["A_minus"] * fraction ** (p["mu_minus"] - 1) / gain,
            "Wmax": self._get_span(synapses) * ceiling,
        }

    def add_spikes(self, ids: np.ndarray, steps: np.ndarray, current_step: int) -> None:
        """Add the spikes of a run that ended at `current_step`. `ids` are network-wide."""
        is_known = ids < self._index_maps.shape[1]  # populations may have been added since
        ids, steps = ids[is_known], steps[is_known]
        pre, post = ((index[index >= 0], steps[index >= 0]) for index in self._index_maps[:, ids])
        self.history.add_spikes(pre, post, current_step)

    def read(self, synapses: np.ndarray) -> np.ndarray:
        rates = self._compute_rates(synapses)
        updates = self._compute_pending_updates(synapses, rates)
        stored = self._stored[synapses]
        fractions = _apply_updates(updates, stored, rates["Wmax"] / self._get_span(synapses))
        if len(self.frozen_synapses):
            fractions = np.where(np.isin(synapses, self.frozen_synapses), stored, fractions)
        base, end = self._get_range(synapses)
        return base + np.clip(fractions, 0, 1) * (end - base)

    def write(self, name: str, synapses: np.ndarray, values: Values) -> None:
        if name == "weight":
            self._store_weights(synapses, values)
            return
        parameters = self._select_parameters(synapses) | {name: values}
        self._validate_amplitudes(parameters, select_values(self._is_mirrored, synapses))
        self._store_weights(synapses, self.read(synapses), **{name: values})

    def _store_weights(self, synapses: np.ndarray, weights: Values, **amplitudes: Values) -> None:
        """Store the values that NEST's pending updates will turn into `weights`."""
        rates = self._compute_rates(synapses, **amplitudes)
        status = rates if amplitudes or len(self.frozen_synapses) else {}
        expected = np.broadcast_to(self._to_fraction(weights, synapses), len(synapses))
        stored, updates = expected.copy(), self._compute_pending_updates(synapses, rates)
        for update in reversed(updates):
            update.undo(stored)
        span = self._get_span(synapses)
        actual = _apply_updates(updates, stored, rates["Wmax"] / span)
        # NEST's clipping makes some results unreachable. Its next step applies all the pending
        # updates of a source that has just fired, so amplitudes of 0 in that step cancel them.
        is_unreachable = ~(np.abs(actual - expected) < _TOLERANCE)
        is_unreachable |= (stored < -1e-12) & (not self._can_store_negative)
        if not self.history.undelivered_counts[self.pre[synapses[is_unreachable]]].all():
            raise UnsupportedError(
                "nest cannot set this weight: the pending potentiation is too large to "
                "cancel. Use backend=numba."
            )
        stored[is_unreachable] = expected[is_unreachable]
        if len(self.frozen_synapses):
            self.frozen_synapses = np.setdiff1d(self.frozen_synapses, synapses)
        self._set_status(synapses, weight=np.maximum(stored, _EPSILON) * span, **status)
        # A weight smaller than its pending potentiation has to start below 0. NEST stores such a
        # value before it raises an error about the sign, and never transmits it.
        is_negative = stored < -1e-12
        handles = self.get_handles(synapses[is_negative])
        for handle, weight in zip(handles, (stored * span)[is_negative].tolist(), strict=True):
            with suppress(nest.NESTError):
                set_connection_status([handle], {"weight": weight})
        self._stored[synapses] = stored
        if is_unreachable.any():
            self._set_status(synapses[is_unreachable], **{"lambda": 0.0})
            self.frozen_synapses = np.union1d(self.frozen_synapses, synapses[is_unreachable])

    def unfreeze_synapses(self) -> None:
        self._set_status(self.frozen_synapses, **self._compute_rates(self.frozen_synapses))
        self.frozen_synapses = self.frozen_synapses[:0]

    def _get_native_weights(self, synapses: np.ndarray) -> Values:
        return self._stored[synapses] * self._get_span(synapses)

    def _cache_status(self, synapses: np.ndarray, status: list[dict]) -> None:
        self._stored[synapses] = np.array([s["weight"] for s in status]) / self._get_span(synapses)
        if not self._is_nearest:
            self._trace[synapses] = [s["Kplus"] for s in status]
        self._cached_steps[synapses] = self.history.current_step

    def _compute_pending_updates(self, synapses: np.ndarray, rates: dict) -> list[PendingUpdate]:
        """Return, in order, the updates that NEST will apply for the spikes so far."""
        history, current_step = self.history, self.history.current_step
        pre, post = self.pre[synapses], self.post[synapses]
        last_steps = history.delivered_steps[pre]
        # Looking up a handle caches its status too, which makes fetching it unnecessary.
        self.get_handles(synapses[last_steps >= self._cached_steps[synapses]])
        self._fetch_status(synapses[last_steps >= self._cached_steps[synapses]])
        p = self._select_parameters(synapses)
        delay = np.broadcast_to(to_steps(p["delay"], self._dt), len(synapses))
        gain = rates["lambda"] * rates["Wmax"] / self._get_span(synapses)
        amount = gain * self._trace[synapses]
        updates = []
        until = np.minimum(current_step, last_steps + self._horizon) - delay
        arrivals = history.find_spikes(post, last_steps - delay, until)
        for indices, steps in arrivals[:1] if self._is_restricted else arrivals:
            lag = (steps + delay[indices] - last_steps[indices]) * self._dt
            decay = np.exp(-lag / select_values(p["tau_plus"], indices))
            exponent = select_values(p["mu_plus"], indices)
            updates.append(PendingUpdate(indices, amount[indices] * decay, exponent, True))
        undelivered_counts = history.undelivered_counts[pre]
        if self._is_restricted:  # one depression, if a postsynaptic spike arrived since the last
            has_arrival = history.has_spikes(post, last_steps - delay, current_step - delay)
            undelivered_counts = np.minimum(undelivered_counts, has_arrival)
        for rank in range(undelivered_counts.max(initial=0)):
            indices = np.flatnonzero(undelivered_counts > rank)
            trace = self._compute_post_traces(synapses[indices], current_step - delay[indices])
            updates += self._build_presynaptic_updates(indices, trace, gain, rates, p)
        return updates

    def _build_presynaptic_updates(
        self, indices: np.ndarray, trace: np.ndarray, gain: Values, rates: dict, p: dict
    ) -> list[PendingUpdate]:
        """Return the updates for one presynaptic spike, given the postsynaptic `trace`."""
        rate = select_values(gain * rates["alpha"], indices)
        return [PendingUpdate(indices, rate * trace, select_values(p["mu_minus"], indices), False)]

    def _compute_post_traces(self, synapses: np.ndarray, read_steps: np.ndarray) -> np.ndarray:
        """Return the targets' traces immediately before `read_steps`."""
        tau, trace = select_values(self.parameters["tau_minus"], synapses), np.zeros(len(synapses))
        interval = read_steps - self._horizon, read_steps - 1
        for indices, steps in self.history.find_spikes(self.post[synapses], *interval):
            previous = 0 if self._is_nearest else trace[indices]
            lags = (steps - read_steps[indices]) * self._dt
            trace[indices] = previous + np.exp(lags / select_values(tau, indices))
        return trace


def _apply_updates(updates: list[PendingUpdate], stored: np.ndarray, ceiling: Values) -> np.ndarray:
    fractions, ceilings = stored.copy(), np.broadcast_to(ceiling, len(stored))
    for update in updates:
        update.apply(fractions, ceilings)
    return fractions


def load_tau_minus(projections: list[NestStdpProjection], node_ids: np.ndarray) -> None:
    """Set tau_minus, which in NEST is a parameter of the postsynaptic neuron."""
    tau_minus = np.zeros(len(node_ids))
    for p in projections:
        tau_minus[p.post_ids[p.post]] = p.parameters["tau_minus"]
    if any((tau_minus[p.post_ids[p.post]] != p.parameters["tau_minus"]).any() for p in projections):
        raise UnsupportedError(
            "nest requires one tau_minus for all synapses onto a cell. Use backend=brian2."
        )
    set_node_columns(node_ids[tau_minus > 0], {"tau_minus": tau_minus[tau_minus > 0]})
