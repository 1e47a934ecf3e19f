"""Populations on the board: the handle in this process, and their construction in sPyNNaker."""

from typing import Any, NoReturn

import numpy as np
from pyNN.parameters import simplify

from snnexp.backends.spec import PopulationSpec, SpikeSchedule
from snnexp.backends.spinnaker.messages import RunRequest
from snnexp.backends.spinnaker.network import select_spikes
from snnexp.backends.spinnaker.resources import get_unit_scale
from snnexp.errors import UnsupportedError
from snnexp.utils.time_grid import ceil_to_steps, to_ms


def reject_change(*_: object) -> NoReturn:
    """Raise for a change to a network that has run."""
    raise UnsupportedError(
        "On spinnaker, only spike times can change between runs. To change parameters, state or "
        "weights, call reset() first."
    )


def validate_variable(variable: str) -> None:
    """Raise unless the board can record the state variable `variable`."""
    if variable != "v":
        raise UnsupportedError(f"spinnaker records spikes and v, not {variable}.")


class BoardPopulationHandle:
    """The `PopulationHandle` that links the user's `spec` to its `copy` in a `BoardNetwork`."""

    load_parameters = write = reject_change

    def __init__(self, spec: PopulationSpec, copy: PopulationSpec) -> None:
        self.spec, self.copy, self._parameters = spec, copy, copy.parameters
        self.v = copy.initial_state.get("v")  # None after a run that did not record it
        self._sent_spikes = SpikeSchedule()

    def load_spikes(self) -> None:
        """Do nothing: `update_input` reads the schedule before each run."""

    def read(self, variable: str, indices: np.ndarray) -> np.ndarray:
        validate_variable(variable)
        return np.full(len(indices), np.nan) if self.v is None else self.v[indices]

    def update_input(self, origin: int, start: int, stop: int, dt: float) -> None:
        """Give `copy` the input of the steps (origin, stop]. Those up to `start` are replayed."""
        past = select_spikes(self._sent_spikes, origin, start)
        ids, steps = np.hstack([past, select_spikes(self.spec.schedule, start, stop)])
        self._sent_spikes = SpikeSchedule(ids, steps)
        self.copy.schedule = SpikeSchedule(ids, steps - origin)
        if self.spec.is_random_source:
            p = self._parameters
            onset, end = np.clip([p["start"], p["start"] + p["duration"]], origin * dt, stop * dt)
            self.copy.parameters = p | {"start": onset - origin * dt, "duration": end - onset}


def build_population(sim: Any, request: RunRequest, spec: PopulationSpec) -> Any:
    """Create the population `spec` in the sPyNNaker module `sim`."""
    network, dt = request.network, request.network.dt
    parameters = {name: simplify(values) for name, values in spec.parameters.items()}
    extras: dict[str, Any] = {"neurons_per_core": request.neurons_per_core}
    if spec.model == "SpikeSourceArray":
        ids, steps = spec.schedule
        order = np.lexsort((steps, ids))
        trains = np.split(to_ms(steps[order] - 1, dt), ids[order].searchsorted(range(1, spec.size)))
        # A list of empty trains crashes sPyNNaker.
        parameters["spike_times"] = [train.tolist() for train in trains] if len(ids) else []
    elif spec.is_random_source:
        extras["seed"] = network.seed + spec.index
    else:
        refractory = to_ms(ceil_to_steps(spec.parameters["tau_refrac"], dt), dt)
        parameters |= {"tau_refrac": simplify(refractory), "v": simplify(spec.initial_state["v"])}
        # sPyNNaker rounds the expected sum up to a power of two, and doubles it.
        ranges, scale = request.weight_ranges[spec.index], get_unit_scale(spec)
        extras["max_expected_summed_weight"] = [0.375 * size / scale for size in ranges]
        extras["n_steps_per_timestep"] = request.substeps.get(spec.index, 1)
        # No binary combines conductances with multiplicative STDP on one core.
        dependences = {p.weight_dependence for p in network.get_inputs(spec.index)}
        is_multiplicative = "MultiplicativeWeightDependence" in dependences
        extras["n_synapse_cores"] = int(spec.conductance_based and is_multiplicative)
    cell_type = getattr(sim, spec.model)(**parameters)
    label = f"{spec.index} {spec.label}"  # sPyNNaker finds recordings by label
    population = sim.Population(spec.size, cell_type, label=label, additional_parameters=extras)
    if variables := ["spikes"] * (spec.spike_mask is not None) + list(spec.sampled_indices):
        population.record(variables)
    return population
