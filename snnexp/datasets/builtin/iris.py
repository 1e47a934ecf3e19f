"""Fisher's iris data, as bundled with scikit-learn."""

from snnexp.datasets.base import Dataset
from snnexp.datasets.samples import Samples


class Iris(Dataset, name="iris"):
    """150 flowers of three species, with four measurements in cm."""

    def read(self) -> Samples:
        from sklearn.datasets import load_iris

        iris = load_iris()
        return Samples(iris.data, iris.target_names[iris.target])
