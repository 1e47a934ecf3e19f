import neo
import numpy as np
import pytest

from snnexp.analysis.neo_export import build_classifier_block, write_nix
from snnexp.analysis.recording import Recording

X, Y = np.array([[0, 0], [3, 1]]), np.array(["b", "a"])


@pytest.mark.parametrize(("weight", "times"), [(20.0, [81, 81, 91, 101]), (0.1, [])])
def test_nix_export_round_trips_through_neo(relay, tmp_path, weight, times):
    model = relay(weight=weight)
    write_nix(
        build_classifier_block(Recording.from_model(model, X), model, np.array(["<b>", "é"])),
        tmp_path / "s.nix",
    )
    with neo.io.NixIO(str(tmp_path / "s.nix"), "ro") as file:
        block = file.read_block()
    populations, neurons = block.segments
    (output,) = (
        t for t in populations.spiketrains if t.annotations["source_population"] == "output"
    )
    assert output.rescale("ms").magnitude.tolist() == times
    if times:
        assert output.array_annotations["source_index"].tolist() == [0, 1, 0, 0]
    assert [train.annotations["source_index"] for train in neurons.spiketrains] == [0, 1]
    assert sorted(t for train in neurons.spiketrains for t in train.magnitude) == times
    assert neurons.epochs[0].labels.tolist() == ["<b>", "é"]
    assert neurons.epochs[0].magnitude.tolist() == [0, 70]
    assert block.annotations["backend"] == "numba"
