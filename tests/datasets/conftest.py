import numpy as np
import pytest

from snnexp.datasets import Arrays, Table


@pytest.fixture(scope="session")
def arrays(tmp_path_factory):
    """Return a factory of `Arrays` data sets from a dictionary of arrays."""

    def build_dataset(content, **settings):
        path = tmp_path_factory.mktemp("arrays") / "data.npz"
        np.savez(path, **content)
        return Arrays(path=str(path), **settings)

    return build_dataset


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """Return a factory of `Table` data sets from file content, with the label column `kind`."""

    def build_dataset(text, name="data.csv", **settings):
        path = tmp_path_factory.mktemp("table") / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Table(path=str(path), **{"label": "kind"} | settings)

    return build_dataset
