"""Users' own `torch.nn.Sequential`s."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from snnexp.datasets import Mnist5k
from snnexp.errors import InputError

MEAN, STD = [120, 130, 110], [30, 25, 35]


def to_torch_input(X):
    return torch.tensor((X - np.array(MEAN)) / STD, dtype=torch.float32).permute(0, 3, 1, 2)


def build_head(n):
    return nn.Flatten(), nn.Linear(n, 3)


NETWORKS = {
    "usual": lambda: [
        nn.Sequential(nn.Conv2d(3, 4, 3, padding="same", bias=False), nn.BatchNorm2d(4), nn.ReLU()),
        *(nn.AvgPool2d(3), nn.Conv2d(4, 5, (3, 1), (2, 1), (1, 0)), nn.ReLU(), nn.Dropout()),
        *(nn.Flatten(), nn.Linear(20, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 3)),
    ],
    "pool before ReLU": lambda: [
        nn.Conv2d(3, 4, 2, 2, 1),
        nn.AvgPool2d(2),
        nn.ReLU(),
        *build_head(24),
    ],
    "norm after ReLU": lambda: [nn.Conv2d(3, 4, 3), nn.ReLU(), nn.BatchNorm2d(4), *build_head(192)],
    "no linear layer": lambda: [nn.Conv2d(3, 3, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()],
}


@pytest.mark.parametrize("name", NETWORKS)
def test_scores_match_pytorch(build_classifier, tiles, name):
    torch.manual_seed(0)
    X, y = tiles
    net = nn.Sequential(*NETWORKS[name]())
    for _ in range(5):  # gives the batch norms statistics
        net(to_torch_input(X) * 2 + 1)
    scores = [*build_classifier().from_torch(net, X, y, MEAN, STD).cnn_.compute_preactivations(X)][
        -1
    ]
    assert_allclose(scores[:, 0, 0], net.eval()(to_torch_input(X)).detach(), atol=1e-4)


def test_converted_relu_network_keeps_accuracy(build_classifier):
    digits = Mnist5k(n_train=1500, n_test=1000).load()  # standard error of the agreement: 0.006
    torch.manual_seed(0)
    net = nn.Sequential(
        *(nn.Conv2d(1, 8, 5, 2, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(392, 32), nn.ReLU(), nn.Linear(32, 10), nn.LogSoftmax(1)),
    )
    train, test = (torch.tensor(X[:, None] - 33.0).float() / 78 for X in digits[:3:2])
    optimiser = torch.optim.Adam(net.parameters(), 0.01)
    for rows in torch.randint(len(train), (150, 50)):
        optimiser.zero_grad()
        nn.functional.nll_loss(net(train[rows]), torch.tensor(digits.y_train)[rows]).backward()
        optimiser.step()
    model = build_classifier().from_torch(net, digits.X_train, digits.y_train, mean=33, std=78)
    reference = net.eval()(test).argmax(1).numpy()
    assert np.mean(reference == digits.y_test) > 0.88
    assert np.mean(model.predict(digits.X_test) == reference) > 0.96


class Doubled(nn.ReLU):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2)], "layer 2, MaxPool2d. The layers that"),
        ([nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh())], "layer 0.1, Tanh"),
        ([nn.Conv2d(3, 4, 3), Doubled()], "layer 1, Doubled"),
        ([nn.Conv2d(3, 3, 3, groups=3)], "groups or dilation"),
        ([nn.Conv2d(3, 3, 3, padding=1, padding_mode="reflect")], "other values than zeros"),
        ([nn.Conv2d(3, 3, 2, padding="same")], "one side more"),
        ([nn.AvgPool2d(3, 2)], "overlap"),
        ([nn.AdaptiveAvgPool2d(3)], "does not divide"),
        ([nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 1)], "no neurons in between"),
        ([nn.Conv2d(1, 3, 3)], "takes 1 channels"),
        ([nn.Flatten(), nn.Linear(80, 3)], "takes 80 values, but gets 240"),
        ([*build_head(240), nn.ReLU()], "must end in a linear layer"),
        ([nn.Flatten(), nn.Linear(240, 4)], "scores 4 classes; y has 3"),
    ],
)
def test_unsupported_module_raises_with_its_name(build_classifier, tiles, modules, message):
    with pytest.raises(InputError, match=message):
        build_classifier().from_torch(nn.Sequential(*modules), *tiles)
