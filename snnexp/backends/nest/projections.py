"""Projections as NEST connections."""

import numpy as np

from snnexp.backends.connectivity.connections import Values, select_values, to_scalar_if_uniform
from snnexp.backends.nest import kernel
from snnexp.backends.nest.kernel import nest
from snnexp.backends.spec import ProjectionSpec

_BATCH_SIZE = 100_000  # synapses per call; NEST allocates one dictionary for each


def _split_batches(count: int) -> list[slice]:
    return [slice(start, start + _BATCH_SIZE) for start in range(0, count, _BATCH_SIZE)]


def compute_weight_scales(spec: ProjectionSpec) -> Values:
    """Return, for each target cell, the factor from PyNN's weight to NEST's."""
    is_voltage = [np.full(len(cells), p.voltage_based_synapses) for p, cells in spec.post.members]
    unit_scales = np.where(np.concatenate(is_voltage), 1.0, kernel.PICO_PER_NANO)
    signs = np.where(compute_ports(spec), 1, spec.weight_sign)
    return to_scalar_if_uniform(unit_scales * signs)


def compute_ports(spec: ProjectionSpec) -> Values:
    """Return each target cell's receptor port, or 0 where the weight's sign selects a receptor."""
    ports = np.repeat(
        [
            p.is_point_neuron and p.receptor_types.index(spec.receptor_type) + 1
            for p, _ in spec.post.members
        ],
        [len(cells) for _, cells in spec.post.members],
    ).astype(int)
    return int(ports[0]) if (ports == ports[0]).all() else ports


def connect_synapses(
    model: str, label: int, sources: np.ndarray, targets: np.ndarray, native: dict[str, Values]
) -> None:
    """Connect the node `sources[k]` to `targets[k]`, with the NEST parameters `native`."""
    model = kernel.resolve_synapse_model(model, label)
    arrays = {name: values for name, values in native.items() if np.ndim(values)}
    defaults = {name: np.ravel(values)[0].item() for name, values in native.items()}
    nest.SetDefaults(model, defaults | {"synapse_label": label})
    nest.Connect(sources, targets, "one_to_one", {"synapse_model": model, **arrays})


class NestProjection:
    """The `ProjectionHandle` of static synapses, and the base class of the other models."""

    model = "static_synapse_lbl"

    def __init__(self, spec: ProjectionSpec, label: int, node_ids: np.ndarray, dt: float) -> None:
        self.spec, self.label, self._dt = spec, label, dt
        (self.pre, self.post, _), self.parameters = spec.connections, self._get_parameters(spec)
        self.pre_ids, self.post_ids = spec.pre.get_cell_ids(), spec.post.get_cell_ids()
        self.pre_nodes, self.post_nodes = node_ids[self.pre_ids], node_ids[self.post_ids]
        self.scale = select_values(compute_weight_scales(spec), self.post)
        self._handles: np.ndarray | None = None
        self._connect(self.model, self._translate_parameters())

    @staticmethod
    def _get_parameters(spec: ProjectionSpec) -> dict[str, Values]:
        return spec.connections.parameters

    def _translate_parameters(self) -> dict[str, Values]:
        return {"weight": self.parameters["weight"] * self.scale}

    def _connect(self, model: str, native: dict[str, Values]) -> None:
        ports = select_values(compute_ports(self.spec), self.post)
        native = native | {"delay": self.parameters["delay"], "receptor_type": ports}
        for batch in _split_batches(self.spec.synapse_count):
            sources, targets = self.pre_nodes[self.pre[batch]], self.post_nodes[self.post[batch]]
            values = {k: select_values(v, batch) if np.ndim(v) else v for k, v in native.items()}
            connect_synapses(model, self.label, sources, targets, values)

    def invalidate_handles(self) -> None:
        """Drop the cached handles. NEST reorders its connections whenever one is added."""
        self._handles = None

    def get_handles(self, synapses: np.ndarray) -> list:
        """Return NEST's handles of `synapses`, which are looked up and cached by target."""
        if self._handles is None:
            self._handles = np.empty(self.spec.synapse_count, object)
            self._is_cached = np.zeros(len(self.post_nodes), bool)
        targets = self.post[synapses]
        if len(missing := np.unique(targets[~self._is_cached[targets]])):
            batch_count = len(missing) * len(self.pre_nodes) // _BATCH_SIZE + 1
            for batch in np.array_split(missing, min(batch_count, len(missing))):
                self._find_handles(self._handles, batch)
        return self._handles[synapses].tolist()

    def _find_handles(self, cache: np.ndarray, targets: np.ndarray) -> None:
        model = kernel.resolve_synapse_model(self.model, self.label)
        handles = kernel.find_connections(self.post_nodes[targets], model, self.label)
        status = kernel.get_connection_status(handles)
        keys = "weight", "delay", "source", "target"  # the weight orders the synapses of one pair
        nest_order = np.lexsort([[row[key] for row in status] for key in keys])
        synapses, _ = self.spec.find_synapses(targets)
        columns = np.broadcast_arrays(
            self._get_native_weights(synapses),
            select_values(self.parameters["delay"], synapses),
            self.pre_nodes[self.pre[synapses]],
            self.post_nodes[self.post[synapses]],
        )
        synapses = synapses[np.lexsort(columns)]
        cache[synapses] = np.fromiter(handles, object, len(handles))[nest_order]
        self._is_cached[targets] = True
        self._cache_status(synapses, [status[index] for index in nest_order])

    def _get_native_weights(self, synapses: np.ndarray) -> Values:
        weights = select_values(self.parameters["weight"], synapses)
        return weights * select_values(self.scale, synapses)

    def _cache_status(self, synapses: np.ndarray, status: list[dict]) -> None:
        """Receive every status that is read from NEST, which is slow."""

    def _fetch_status(self, synapses: np.ndarray) -> None:
        handles = self.get_handles(synapses)
        for batch in _split_batches(len(handles)):
            self._cache_status(synapses[batch], kernel.get_connection_status(handles[batch]))

    def _set_status(self, synapses: np.ndarray, **native: Values) -> None:
        columns = {name: np.broadcast_to(v, len(synapses)) for name, v in native.items()}
        handles = self.get_handles(synapses)
        for batch in _split_batches(len(handles)):
            rows = kernel.build_status_rows({k: column[batch] for k, column in columns.items()})
            with kernel.guard_kernel():
                kernel.set_connection_status(handles[batch], rows)

    def read(self, synapses: np.ndarray) -> np.ndarray:
        return np.broadcast_to(select_values(self.parameters["weight"], synapses), len(synapses))

    def write(self, name: str, synapses: np.ndarray, values: Values) -> None:
        if name == "delay":
            kernel.validate_delay(float(np.max(values)))
            self._set_status(synapses, delay=values)
        else:
            self._set_status(synapses, weight=values * select_values(self.scale, synapses))


class NestTsodyksMarkramProjection(NestProjection):
    """Synapses with short-term plasticity."""

    model = "tsodyks_synapse_lbl"
    _all_handles: list | None = None

    def _translate_parameters(self) -> dict[str, Values]:
        return super()._translate_parameters() | {
            "U": self.parameters["U"],
            "tau_rec": self.parameters["tau_rec"],
            "tau_fac": self.parameters["tau_facil"],
            "tau_psc": self.spec.get_synaptic_time_constants(),
        }

    def restore_resources(self) -> None:
        """Recover all resources, after which the time of a synapse's last spike has no effect."""
        self._all_handles = self._all_handles or self.get_handles(np.arange(len(self.pre)))
        kernel.set_connection_status(self._all_handles, {"x": 1.0, "y": 0.0, "u": 0.0})

    def invalidate_handles(self) -> None:
        self._handles = self._all_handles = None
