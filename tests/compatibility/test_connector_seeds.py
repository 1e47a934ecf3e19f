import json

import numpy as np

from snnexp import SpikingClassifier

PYNN_CONNECTOR_SEED = 151985012


class UnseededConnector(SpikingClassifier, name="unseeded_connector"):
    def initial_state(self, X, y, n_classes):
        return {"neuron_labels": np.arange(20) % n_classes}

    def build(self, sim, learning, rng=None):
        cells = sim.Population(20, sim.IF_curr_exp(), label="output")
        connector = sim.FixedProbabilityConnector(0.3, rng=rng)
        synapse = sim.StaticSynapse(weight=0.1)
        return [cells, sim.Projection(cells, cells, connector, synapse, label="recurrent")]


def get_weights(model):
    with model.timeline(learning=False, record=[]) as timeline:
        return timeline["recurrent"].get_weights()


def test_format1_model_keeps_the_connectivity_of_unseeded_connectors(tmp_path):
    path = tmp_path / "model.npz"
    model = UnseededConnector(backend="numba").initialise(np.eye(2), [0, 1])
    model.save(path)
    with model.session() as sim:
        expected = model.build(sim, False, sim.NumpyRNG(PYNN_CONNECTOR_SEED))[1].get_weights()
    assert not np.array_equal(get_weights(SpikingClassifier.load(path)), expected)

    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].item()) | {"format_version": 1}
    del header["seeds_connectors"]
    np.savez(path, **arrays | {"header": json.dumps(header)})
    SpikingClassifier.load(path).save(path)
    np.testing.assert_array_equal(get_weights(SpikingClassifier.load(path)), expected)
