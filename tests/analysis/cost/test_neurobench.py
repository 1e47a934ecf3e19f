"""The same networks in PyTorch and snnTorch, measured by the `neurobench` package."""

from types import SimpleNamespace

import numpy as np
import pytest

from snnexp.analysis.cost.control import count_gru_stages, count_rate_network
from snnexp.analysis.evaluation import Evaluation
from snnexp.networks import SpikingClassifier
from snnexp.networks.classifiers.scnn.layers import ConvLayer
from snnexp.networks.classifiers.scnn.rate_network import RateNetwork
from snnexp.spikes import Spikes

pytest.importorskip("neurobench")

import snntorch
import torch
from neurobench.benchmarks import Benchmark
from neurobench.metrics.static import ConnectionSparsity, Footprint
from neurobench.metrics.workload import ActivationSparsity, SynapticOperations
from neurobench.models import SNNTorchModel, TorchModel

RNG = np.random.default_rng(0)
KERNEL = RNG.normal(0.1, 0.4, (3, 3, 1, 2)) * (RNG.random((3, 3, 1, 2)) < 0.7)
READOUT = RNG.normal(0.05, 0.3, (18, 3)) * (RNG.random((18, 3)) < 0.6)
INPUT_STEPS, REST_STEPS, THRESHOLD = 20, 10, 1.0


class TwoLayerNetwork(SpikingClassifier, abstract=True):
    """Non-leaky integrate-and-fire layers: a convolution of 5 x 5 rasters, then a dense layer."""

    name = "two_layers"
    backend: str = "numba"
    duration: float = INPUT_STEPS
    rest: float = REST_STEPS

    def initial_state(self, X, y, n_classes):
        return {"neuron_labels": np.arange(3)}

    def build(self, sim, learning):
        levels = {"v_rest": 0.0, "v_reset": 0.0, "v_thresh": THRESHOLD}
        cell = sim.IF_curr_delta(tau_m=1e9, tau_refrac=0.0, **levels)
        source = sim.Population(25, sim.SpikeSourceArray(), label="input")
        hidden = sim.Population(18, cell, initial_values={"v": 0.0}, label="hidden")
        output = sim.Population(3, cell, initial_values={"v": 0.0}, label="output")
        for receptor, sign in ("excitatory", 1), ("inhibitory", -1):
            connector = sim.ConvolutionConnector(KERNEL * (sign * KERNEL > 0), (5, 5, 1), 2, 1)
            sim.Projection(source, hidden, connector, sim.StaticSynapse(), receptor_type=receptor)
            connector, synapse = (
                sim.ArrayConnector(sign * READOUT > 0),
                sim.StaticSynapse(weight=READOUT),
            )
            sim.Projection(hidden, output, connector, synapse, receptor_type=receptor)
        return [source, output]  # the counts do not depend on what is returned

    def stimulus(self, trial):
        steps, ids = np.nonzero(trial.features.reshape(INPUT_STEPS, 25))
        return {"input": Spikes(ids, steps.astype(float))}


def build_torch_layers():
    convolution = torch.nn.Conv2d(1, 2, 3, stride=2, padding=1, bias=False)
    linear = torch.nn.Linear(18, 3, bias=False)
    convolution.weight.data = torch.tensor(KERNEL.transpose(3, 2, 0, 1), dtype=torch.float32)
    channels_first = READOUT.reshape(9, 2, 3).transpose(2, 1, 0).reshape(3, 18)
    linear.weight.data = torch.tensor(channels_first, dtype=torch.float32)
    return convolution, linear


def run_neurobench(model, samples, metrics=(ActivationSparsity, SynapticOperations)):
    dataset = torch.utils.data.TensorDataset(samples.float(), torch.zeros(len(samples)))
    loader = torch.utils.data.DataLoader(dataset)
    return Benchmark(model, loader, [], [], [[Footprint, ConnectionSparsity], metrics]).run(
        quiet=True
    )


def test_spiking_network_matches_neurobench():
    rasters = np.random.default_rng(1).random((6, INPUT_STEPS, 25)) < 0.3
    X, y = rasters.reshape(6, -1).astype(float), np.arange(6) % 3
    cost = Evaluation.from_samples(TwoLayerNetwork().initialise(X, y), X, y, True).cost

    options = {"beta": 1.0, "reset_mechanism": "zero", "init_hidden": True}
    cells = snntorch.Leaky(**options), snntorch.Leaky(**options, output=True)
    convolution, linear = build_torch_layers()
    net = torch.nn.Sequential(convolution, cells[0], torch.nn.Flatten(), linear, cells[1])
    padded = np.pad(rasters, [(0, 0), (0, REST_STEPS), (0, 0)]).reshape(6, -1, 1, 5, 5)
    expected = run_neurobench(SNNTorchModel(net), torch.tensor(padded))

    network, operations = cost["network"], expected["SynapticOperations"]
    assert network["layers"]["hidden to output"]["synaptic_events"] > 0
    assert network["effective_acs"] == pytest.approx(operations["Effective_ACs"])
    assert network["effective_macs"] == operations["Effective_MACs"] == 0
    assert network["dense"] == operations["Dense"]
    assert cost["activation_sparsity"] == pytest.approx(expected["ActivationSparsity"])
    assert cost["connection_sparsity"] == pytest.approx(expected["ConnectionSparsity"], abs=1e-4)
    # Each framework stores its own constants per neuron layer: here, IF_curr_delta's 7 parameters.
    constant_bytes = sum(b.nbytes for cell in cells for b in cell.buffers() if not b.ndim)
    assert (
        network["footprint_bytes"] - 2 * 7 * 4 == Footprint()(SNNTorchModel(net)) - constant_bytes
    )


def test_rate_network_control_matches_neurobench():
    images = np.random.default_rng(2).normal(size=(60, 5, 5, 1)).clip(0)
    layers = [
        ConvLayer(KERNEL, np.zeros(2), (2, 2), (1, 1)),
        ConvLayer(READOUT.reshape(3, 3, 2, 3), np.zeros(3)),
    ]
    network = RateNetwork(np.zeros(1), np.ones(1), layers, None)
    model = SimpleNamespace(cnn_=network, images=lambda X: X.reshape(-1, 5, 5, 1))
    cost = count_rate_network(model, images.reshape(60, -1))

    convolution, linear = build_torch_layers()
    net = torch.nn.Sequential(convolution, torch.nn.ReLU(), torch.nn.Flatten(), linear)
    expected = run_neurobench(TorchModel(net), torch.tensor(images.transpose(0, 3, 1, 2)))
    operations = expected["SynapticOperations"]
    assert cost["effective_operations"] - 25 == pytest.approx(operations["Effective_MACs"])
    assert cost["dense_operations"] - 25 == pytest.approx(operations["Dense"])  # input scaling
    assert cost["activation_sparsity"] == pytest.approx(expected["ActivationSparsity"])
    assert cost["connection_sparsity"] == pytest.approx(expected["ConnectionSparsity"], abs=1e-4)
    assert cost["footprint_bytes"] == expected["Footprint"] + 4 * (5 + 2)  # biases and scaling


def test_gru_control_matches_neurobench_dense_operations():
    class UnrolledGru(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = torch.nn.GRUCell(3, 4)

        def forward(self, series):
            state = torch.zeros(1, 4)
            for frame in series.unbind(1):
                state = self.cell(frame, state)
            return state

    series = np.random.default_rng(3).normal(size=(2, 5, 3))
    stages = count_gru_stages(series, 4, 0, 2)
    expected = run_neurobench(TorchModel(UnrolledGru()), torch.tensor(series), [SynapticOperations])
    dense = sum(stages[name].dense for name in ("input weights", "recurrent weights", "gates"))
    assert dense == expected["SynapticOperations"]["Dense"]
