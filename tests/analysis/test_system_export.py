import neo
import numpy as np
import pytest

from snnexp.analysis.neo_export import build_classifier_block, write_nix
from snnexp.analysis.recording import Recording
from snnexp.analysis.system_export import build_archive, build_nix_block, load_recordings
from snnexp.errors import InputError
from snnexp.networks import Brunel
from snnexp.networks.system import Layer, Result, Signal
from snnexp.spikes import NO_SPIKES, Spikes


def describe_trains(segment):
    return [
        (t.annotations["source_population"], t.annotations["source_index"], t.magnitude.tolist())
        for t in segment.spiketrains
    ]


def build_result(offset):
    spikes = Spikes(np.array([0, 2, 0]), np.array([9.0, 4.0, 1.0]) + offset)
    signal = Signal(np.arange(6.0).reshape(3, 2) + offset, np.array([5, 7]), 0.5)
    fields = {"signals": {"E": {"v": signal}}, "weights": {"E to E": np.array([0.5, offset])}}
    neuron_indices = {"E": np.array([3, 5, 8])}
    return Result("", {}, {"E": Layer(3, spikes)}, 20.0, neuron_indices=neuron_indices, **fields)


def test_both_files_have_one_train_per_neuron_and_the_signals_of_every_backend(tmp_path):
    archive = build_archive(Brunel(), {"nest": build_result(0), "numba": build_result(1)})
    np.savez(tmp_path / "recordings.npz", **archive)
    write_nix(build_nix_block(archive), tmp_path / "spikes.nix")
    with neo.io.NixIO(str(tmp_path / "spikes.nix"), "ro") as file:
        blocks = load_recordings(tmp_path), file.read_block()
    for block in blocks:
        assert [segment.name for segment in block.segments] == ["nest", "numba"]
        assert describe_trains(block.segments[1]) == [
            ("E", 3, [2, 10]),
            ("E", 5, []),
            ("E", 8, [5]),
        ]
        assert block.segments[0].spiketrains[1].t_stop.rescale("s") == 0.02
        (signal,) = block.segments[1].analogsignals
        assert signal.rescale("mV").magnitude.tolist() == [[1, 2], [3, 4], [5, 6]]
        assert signal.times.rescale("ms").magnitude.tolist() == [0, 0.5, 1]
        assert signal.array_annotations["source_index"].tolist() == [5, 7]
    assert blocks[0].segments[1].annotations["weights"]["E to E"].tolist() == [0.5, 1]


def test_only_the_nix_file_is_subsampled(tmp_path):
    layers = {"large": Layer(300, NO_SPIKES), "small": Layer(4, NO_SPIKES)}
    archive = build_archive(Brunel(), {"numba": Result("", {}, layers, 1.0)})
    labels = [label for label, *_ in describe_trains(build_nix_block(archive).segments[0])]
    assert (labels.count("large"), labels.count("small")) == (56, 4)
    np.savez(tmp_path / "recordings.npz", **archive)
    assert len(load_recordings(tmp_path).segments[0].spiketrains) == 304
    assert len(load_recordings(tmp_path, max_neurons=10).segments[0].spiketrains) == 14


def test_merged_trains_are_split_by_neuron(relay, tmp_path):
    model = relay(weight=20.0)
    recording = Recording.from_model(model, np.array([[0, 0], [3, 1]]), repeat=False)
    write_nix(build_classifier_block(recording, model, np.array([0, 1])), tmp_path / "spikes.nix")
    (segment,) = load_recordings(tmp_path).segments
    trains = [train for train in describe_trains(segment) if train[0] == "output"]
    assert trains == [("output", 0, [81, 91, 101]), ("output", 1, [81])]
    assert segment.epochs[0].name == "stimuli"


def test_missing_and_corrupt_files_are_named(tmp_path):
    with pytest.raises(InputError, match="report=false writes neither"):
        load_recordings(tmp_path)
    (tmp_path / "recordings.npz").write_text("damaged")
    with pytest.raises(InputError, match=r"recordings\.npz is corrupt"):
        load_recordings(tmp_path)
