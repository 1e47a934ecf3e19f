"""Real sPyNNaker, on its virtual board."""

import json
import pickle
import re

import numpy as np
import pytest

import snnexp.backends.spinnaker as sim
from snnexp import SpikingClassifier
from snnexp.backends.choice import Spinnaker
from snnexp.backends.spinnaker import resources
from snnexp.backends.spinnaker.config import build_spynnaker_config
from snnexp.backends.spinnaker.launch import LOG_FILE, REQUEST_FILE, run_python

VIRTUAL = ("backend=spinnaker", "backend.virtual=true")


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


@pytest.mark.parametrize("network", ["diamond", "schmuker", "diehl"])
def test_default_network_maps_and_keeps_its_accuracy(cli, capsys, network):
    data = ("dataset.n_train=500", "dataset.n_test=300", "network.min_showings=0", "report=false")
    trained = cli(f"network={network}", "backend=numba", *data)
    directory = cli("task=evaluate", f"model={trained}/model.npz", *VIRTUAL)
    metrics = read_metrics(directory)
    estimate, tables = metrics["estimate"], metrics["spinnaker"]["testing"]
    assert metrics["accuracy"] is None
    assert estimate["plain_accuracy"] == read_metrics(trained)["accuracy"]
    assert estimate["accuracy"] == pytest.approx(estimate["plain_accuracy"], abs=0.0101)
    assert 1 <= tables["mapping"]["chips"] <= 48
    assert 0 < max(row["largest_error"] for row in tables["quantisation"]) < 0.01
    assert 0 < max(row["peak_share"] for row in tables["load"]) < 1
    energy, model = tables["energy"][-1], SpikingClassifier.load(trained / "model.npz")
    wall_ms = (model.duration + model.rest) * tables["mapping"]["time_scale_factor"]
    assert energy["idle_boards_mj"] == pytest.approx(23 * wall_ms)
    energy_per_event = (
        energy["synaptic_events_mj"] / 1000 / read_metrics(trained)["cost"]["synaptic_events"]
    )
    assert 7e-9 < energy_per_event < 80e-9
    assert "SNABSuite" in (directory / "report.html").read_text()
    assert metrics["scored_on"] == estimate["scored_on"] == "test"
    assert re.search(r"Estimated accuracy.* test samples", capsys.readouterr().out)
    assert "Estimated accuracy" in (directory / "report.html").read_text()


def test_estimate_uses_quantised_weights(cli, monkeypatch):
    monkeypatch.setattr(resources, "_MIN_RANGE", 2**16)  # steps of 1 nA, for weights below 0.5
    weak = ("network.w_max=0.01", "network.test_gain=40", "network.min_showings=1000")
    trained = cli("backend=numba", "dataset=iris", *weak, "report=false")
    metrics = read_metrics(cli("task=evaluate", f"model={trained}/model.npz", *VIRTUAL))
    assert metrics["estimate"]["accuracy"] == 0 < metrics["estimate"]["plain_accuracy"]
    rows = {row["projection"]: row for row in metrics["spinnaker"]["testing"]["quantisation"]}
    assert rows["weights"]["rounded_to_zero"] == rows["weights"]["synapses"]


@pytest.mark.parametrize(
    ("network", "data", "stages"),
    [("diamond", "mnist5k", ["training", "testing"]), ("diehl", "iris", ["testing"])],
)
def test_fit_maps_but_saves_no_model(cli, home, network, data, stages):
    directory = cli(f"network={network}", f"dataset={data}", "dataset.n_train=100", *VIRTUAL)
    metrics = read_metrics(directory)
    assert metrics["accuracy"] is None and list(metrics["spinnaker"]) == stages
    has_stdp = ["stdp" in tables["mapping"]["binaries"] for tables in metrics["spinnaker"].values()]
    assert has_stdp == [stage == "training" for stage in stages]
    assert "Nothing ran on a board" in (directory / "report.html").read_text()
    assert not [*directory.glob("*.npz"), *directory.glob("*.csv"), *home.iterdir()]


def test_every_cell_and_rule_maps_with_the_finest_weights_that_fit():
    sim.setup(timestep=0.1, virtual=True)
    rng = np.random.default_rng(0)
    noise = sim.Population(70, sim.SpikeSourcePoisson(rate=rng.uniform(0, 9, 70)))
    silent = sim.Population(3, sim.SpikeSourceArray())
    connector = sim.AllToAllConnector()
    for model, unit in ((sim.IF_curr_exp, 1), (sim.IF_cond_exp, 1 / 1024)):
        for timing in (sim.SpikePairRule, sim.SpikeNearestPairRule):
            for bounds in (sim.AdditiveWeightDependence, sim.MultiplicativeWeightDependence):
                cells = sim.Population(64, model(v_thresh=rng.uniform(-55, -50, 64)))
                cells.record(["spikes", "v"])
                stdp = sim.STDPMechanism(timing(), bounds(0, unit), weight=unit / 3, delay=12.6)
                sim.Projection(noise, cells, connector, stdp, receptor_type="excitatory")
        weights = rng.uniform(3, 5, (3, 64)) * (unit if cells.conductance_based else -1)
        longest = sim.StaticSynapse(weight=weights, delay=12.7)
        sim.Projection(
            silent, cells, connector, longest, receptor_type="inhibitory", label="static"
        )
    sim.run(15_000)

    (run,) = sim.get_runs()
    assert run.time_scale_factor == 10
    assert 1000 <= run.mapping.steps_per_load < 150_000  # too long to load at once, yet it maps
    assert "delay_extension.aplx" not in run.mapping.binaries
    assert not len(cells.take_spikes().ids)
    assert set(run.provenance.counts.values()) == {None}
    static = [(group, stored) for group, stored in run.quantised_weights if group.label == "static"]
    for (group, stored), unit in zip(static, (1, 1 / 1024), strict=True):
        step = unit * 16 / 2**16  # three weights sum to less than 16
        assert stored == pytest.approx(np.rint(group.weights / step) * step, rel=1e-9)


def test_input_buffer_overflow_changes_the_verdict(cli, capsys, monkeypatch):
    monkeypatch.setattr("snnexp.backends.spinnaker.tables.INPUT_BUFFER_PACKETS", 1)
    directory = cli("network=window", "network.reach=4", *VIRTUAL)
    assert "packets in one step" in read_metrics(directory)["overloads"][0]
    for text in (capsys.readouterr().out, (directory / "report.html").read_text()):
        assert "may lose spikes" in text and "The network fits" not in text


def test_plastic_control_words_keep_their_delay_under_the_ring_buffer_mask(board, tmp_path):
    sim.setup(1.0, host="stand-in.invalid")
    source, delays = sim.Population(1, sim.SpikeSourceArray()), [1, 2, 3, 7, 15, 63, 126]
    for delay in delays:
        # Multiplicative weights onto IF_cond_exp use a separate synapse core.
        bounds = sim.MultiplicativeWeightDependence if delay == 3 else sim.AdditiveWeightDependence
        stdp = sim.STDPMechanism(sim.SpikePairRule(), bounds(0, 0.01), delay=float(delay))
        sim.Projection(source, sim.Population(64, sim.IF_cond_exp()), sim.AllToAllConnector(), stdp)
    sim.run(1)
    (tmp_path / REQUEST_FILE).write_bytes(pickle.dumps(board.requests[0]))
    script = f"""
import pickle
from unittest.mock import patch
import pyNN.spiNNaker as sim
from spynnaker.pyNN.data import SpynnakerDataView
from spynnaker.pyNN.models.neuron.synapse_dynamics import SynapseDynamicsSTDP
from snnexp.backends.spinnaker.driver import execute_request

control_words, encode = {{}}, SynapseDynamicsSTDP.get_plastic_synaptic_data

def record_control_words(self, connections, *args):
    data = encode(self, connections, *args)
    control_words[int(connections["delay"][0])] = int(data[0][0].view("uint16")[0])
    return data

with patch.object(SynapseDynamicsSTDP, "get_plastic_synaptic_data", record_control_words):
    execute_request(sim, pickle.load(open({REQUEST_FILE!r}, "rb")))
targets = list(SpynnakerDataView.iterate_populations())
slots = {{p.label: p._vertex.splitter.max_support_delay() for p in targets if p.size == 64}}
print("FOUND", [[w for _, w in sorted(control_words.items())], [slots[k] for k in sorted(slots)]])
"""
    run_python(["-c", script], build_spynnaker_config(Spinnaker(virtual=True)), tmp_path)
    line = (tmp_path / LOG_FILE).read_text().partition("FOUND")[2].splitlines()[0]
    control_words, slot_counts = np.array(json.loads(line))
    assert slot_counts.tolist() == [4, 4, 8, 16, 32, 128, 128]
    # The delay is stored above 6 bits of neuron index and 1 bit of receptor type.
    assert ((control_words >> 7) & (slot_counts - 1)).tolist() == [d + 1 for d in delays]


def test_provenance_and_binary_names_match_spynnaker(tmp_path):
    script = """
import json
import pyNN.spiNNaker as sim
from spinn_front_end_common.interface.provenance import ProvenanceWriter
from spynnaker.pyNN.models.neuron import PopulationMachineVertex as Core
from snnexp.backends.spinnaker.inspection import read_mapping, read_provenance

sim.setup(1.0)
cells = sim.Population(1, sim.IF_cond_exp())
stdp = sim.STDPMechanism(sim.SpikePairRule(), sim.MultiplicativeWeightDependence())
sim.Projection(cells, cells, sim.OneToOneConnector(), stdp)
sim.run(1)
names = [Core._TIMER_TICK_OVERRUN, Core.INPUT_BUFFER_FULL_NAME, Core.N_LATE_SPIKES_NAME,
         Core.SATURATION_COUNT_NAME, Core.SATURATED_PLASTIC_WEIGHTS_NAME, Core.SYNAPSES_SKIPPED]
with ProvenanceWriter() as db:
    for load in (1, 2):
        db.insert_router(0, 0, "RunDropped_Multicast_Packets", 10 * load)
        for core in (3, 4):
            for n, name in enumerate(names):
                db.insert_core(0, 0, core, name, n * load)
    db.insert_report("Too slow.")
budgets = [sim.StaticSynapse().synapses_per_second, stdp.synapses_per_second]
try:
    read_mapping(1)
except NotImplementedError as error:
    print("FOUND", json.dumps([*read_provenance(), budgets, str(error)]))
"""
    run_python(["-c", script], build_spynnaker_config(Spinnaker(virtual=True)), tmp_path)
    line = (tmp_path / LOG_FILE).read_text().partition("FOUND")[2].splitlines()[0]
    counts, warnings, budgets, error_message = json.loads(line)
    assert list(counts.values()) == [30, 0, 4, 8, 12, 16, 20]
    assert warnings == ["Too slow."]
    assert budgets == [resources.STATIC_EVENT_RATE, resources.PLASTIC_EVENT_RATE]
    assert "no binary IF_cond_exp_stdp_mad_pair_multiplicative.aplx" in error_message
