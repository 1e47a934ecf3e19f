import pytest

from snnexp.datasets import Iris, Mnist5k


@pytest.fixture(scope="session")
def iris():
    return Iris().load()


@pytest.fixture(scope="session")
def digits():
    return Mnist5k().load()
