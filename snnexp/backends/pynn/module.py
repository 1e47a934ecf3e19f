"""Builds the contents of a PyNN module around one engine."""

from types import SimpleNamespace
from typing import Any

from pyNN import common, connectors, errors, random, space
from pyNN.common.control import DEFAULT_TIMESTEP
from pyNN.network import Network
from pyNN.parameters import Sequence
from pyNN.standardmodels import StandardCellType, cells

from snnexp.backends.capabilities import CAPABILITIES
from snnexp.backends.connectivity import rng
from snnexp.backends.connectivity.convolution import ConvolutionConnector
from snnexp.backends.connectivity.low_rank import LowRankConnector
from snnexp.backends.engine import EngineFactory
from snnexp.backends.pynn import current_sources
from snnexp.backends.pynn import population as populations
from snnexp.backends.pynn import projection as projections
from snnexp.backends.pynn.options import get_seed, select_own_options
from snnexp.backends.pynn.ranks import disable_file_output
from snnexp.backends.pynn.state import State
from snnexp.backends.pynn.trials import TrialController
from snnexp.backends.pynn.unsupported import build_unsupported_names
from snnexp.backends.spec import NetworkSpec
from snnexp.backends.standard_models import cells as own_cells
from snnexp.backends.standard_models import stdp, synapses
from snnexp.backends.standard_models.point_neurons import COMPONENT_CLASSES, PointNeuron
from snnexp.errors import InputError
from snnexp.utils import mpi

# Each backend gets subclasses of these whose `_simulator` is its own.
_BOUND_CLASSES = (
    TrialController,
    populations.Population,
    populations.PopulationView,
    populations.Assembly,
    projections.Projection,
    current_sources.DCSource,
    current_sources.ACSource,
    current_sources.StepCurrentSource,
    current_sources.NoisyCurrentSource,
    rng.NumpyRNG,
    rng.RandomDistribution,
)
_SHARED_CLASSES = (
    connectors.AllToAllConnector,
    connectors.ArrayConnector,
    connectors.CloneConnector,
    connectors.DisplacementDependentProbabilityConnector,
    connectors.DistanceDependentProbabilityConnector,
    connectors.FixedNumberPostConnector,
    connectors.FixedNumberPreConnector,
    connectors.FixedProbabilityConnector,
    connectors.FixedTotalNumberConnector,
    connectors.FromFileConnector,
    connectors.FromListConnector,
    connectors.IndexBasedProbabilityConnector,
    connectors.OneToOneConnector,
    ConvolutionConnector,
    LowRankConnector,
    Network,
    Sequence,
    StandardCellType,
    connectors.Connector,
    random.GSLRNG,
    random.NativeRNG,
    space.Space,
    synapses.ElectricalSynapse,
    synapses.MultiQuantalSynapse,
    synapses.SimpleStochasticSynapse,
    synapses.StaticSynapse,
    synapses.STDPMechanism,
    synapses.StochasticTsodyksMarkramSynapse,
    synapses.TsodyksMarkramSynapse,
    stdp.AdditivePotentiationMultiplicativeDepression,
    stdp.AdditiveWeightDependence,
    stdp.GutigWeightDependence,
    stdp.MultiplicativeWeightDependence,
    stdp.SpikeNearestPairRule,
    stdp.SpikeNearestTripletRule,
    stdp.SpikePairRule,
    stdp.SpikeRestrictedPairRule,
    stdp.Vogels2011Rule,
)
# Includes the types that a backend lacks, so that using one gives an error that names the cause.
_CELL_TYPES = {
    name: cls
    for name, cls in (vars(cells) | vars(own_cells)).items()
    if isinstance(cls, type) and StandardCellType in cls.__mro__[1:]
}


def build_module_namespace(
    backend: str, engine_factory: EngineFactory, **defaults: Any
) -> dict[str, Any]:
    """Return the names that the module of `backend` exports.

    `defaults` are the backend's own options of `setup()`, which become `NetworkSpec.options`.
    """
    state = State(engine_factory)
    simulator = SimpleNamespace(name=backend, state=state)
    binding = {"_simulator": simulator, "__module__": f"snnexp.backends.{backend}"}
    classes = {cls.__name__: type(cls.__name__, (cls,), binding) for cls in _BOUND_CLASSES}
    vars(simulator).update(classes)
    if mpi.get_rank():
        disable_file_output(classes)

    def setup(
        timestep: float = DEFAULT_TIMESTEP,
        min_delay: Any = "auto",
        max_delay: Any = "auto",
        rng_seed: int = 42,
        **options: Any,
    ) -> int:
        """Discard any earlier network and start the clock at 0.

        `timestep` and the delays are in ms. `rng_seed` seeds every generator that has no seed.
        The options of other simulators are ignored.
        """
        if not getattr(engine_factory, "supports_mpi", False):
            mpi.validate_single_rank(f"backend={backend}")
        rng_seed, options = get_seed(options, rng_seed), select_own_options(options, defaults)
        is_min_delay_automatic = min_delay == "auto"
        min_delay = timestep if is_min_delay_automatic else min_delay
        if not 0 < timestep <= min_delay <= (min_delay if max_delay == "auto" else max_delay):
            raise InputError(
                "setup() requires 0 < timestep <= min_delay <= max_delay; "
                f"got {timestep}, {min_delay} and {max_delay}."
            )
        if rng_seed < 0:
            raise InputError(f"rng_seed must be at least 0; got {rng_seed}.")
        network = NetworkSpec(float(timestep), rng_seed, defaults | options)
        state.start(network, float(min_delay), max_delay)
        state.is_min_delay_automatic = is_min_delay_automatic
        return mpi.get_rank()

    def end(compatible_output: bool = True) -> None:
        """Write the files that `record()` asked for and free the simulator.

        Recordings stay readable. So do learned weights: a plastic network is freed by `setup()`.
        """
        while state.write_on_end:
            population, variables, filename = state.write_on_end.pop(0)
            population.write_data(str(filename), variables)
        state.has_ended = True
        if not state.network.is_plastic:
            state.release_network()

    def set_connector_seeding(is_enabled: bool) -> None:
        """Until the next `setup()`: if False, a connector without `rng` keeps PyNN's fixed seed."""
        state.random_streams.seeds_connectors = is_enabled

    def list_standard_models() -> list[str]:
        """Return the names of the cell types that this backend supports."""
        return [name for name in _CELL_TYPES if name in CAPABILITIES[backend]]

    def record_v(source: Any, filename: str) -> None:
        """Record the membrane potential of `source`, and write it to `filename` at `end()`."""
        record(["v"], source, filename)

    def record_gsyn(source: Any, filename: str) -> None:
        """Record the conductances of `source`, and write them to `filename` at `end()`."""
        record(["gsyn_exc", "gsyn_inh"], source, filename)

    record = common.build_record(simulator)
    run, run_until = common.build_run(simulator)
    return {
        **build_unsupported_names(backend),
        **{cls.__name__: cls for cls in _SHARED_CLASSES},
        **_CELL_TYPES,
        **COMPONENT_CLASSES,
        "PointNeuron": PointNeuron,
        **classes,
        **{query.__name__: query for query in common.build_state_queries(simulator)},
        "get_min_delay": state.get_min_delay,
        "get_max_delay": state.get_max_delay,
        "rank": mpi.get_rank,
        "num_processes": mpi.get_rank_count,
        "errors": errors,
        "random": random,
        "space": space,
        "simulator": simulator,
        "setup": setup,
        "end": end,
        "run": run,
        "run_for": run,
        "run_until": run_until,
        "reset": common.build_reset(simulator),
        "list_standard_models": list_standard_models,
        "set_connector_seeding": set_connector_seeding,
        "initialize": common.initialize,
        "create": common.build_create(classes["Population"]),
        "connect": common.build_connect(
            classes["Projection"], rng.build_probability_connector, synapses.StaticSynapse
        ),
        "record": record,
        "record_v": record_v,
        "record_gsyn": record_gsyn,
        "set": common.set,
    }
