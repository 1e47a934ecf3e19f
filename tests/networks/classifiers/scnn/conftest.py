from importlib import import_module

import numpy as np
import pytest

from snnexp import SpikingCNNClassifier
from snnexp.datasets import Mnist5k

SMALL = {"layers": "conv8k5s2-pool2-conv16s2", "epochs": 4, "learning_rate": 0.02, "batch_size": 32}


@pytest.fixture(scope="session")
def digits():
    return Mnist5k(n_train=1500, n_test=300).load()


@pytest.fixture(scope="session")
def build_classifier():
    """Makes an estimator that trains in about a second."""

    def make(**changes):
        settings = {"backend": "numba", "workers": 1, "n_calibration": 50} | SMALL | changes
        return SpikingCNNClassifier(**settings)

    return make


@pytest.fixture(scope="session")
def model(build_classifier, digits):
    return build_classifier().fit(digits.X_train, digits.y_train)


@pytest.fixture(scope="session")
def tiles():
    """Colour images that are taller than wide. A class has stripes in one channel."""
    rng = np.random.default_rng(0)
    y = np.arange(240) % 3
    X = rng.normal(120, 25, (len(y), 10, 8, 3))
    X[np.arange(len(y)), ::2, :, y] += 60
    return X.clip(0, 255).astype(np.uint8), np.array(["healthy", "adenoma", "carcinoma"])[y]


@pytest.fixture(params=["nest", "brian2", "numba"])
def sim(request):
    """Brian2 runs as NumPy code, which needs no compiling."""
    module = import_module(f"snnexp.backends.{request.param}")
    module.setup(timestep=1.0, **{"target": "numpy"} if request.param == "brian2" else {})
    yield module
    module.end()
