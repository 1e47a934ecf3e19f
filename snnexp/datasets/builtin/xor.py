"""The exclusive-or problem."""

import numpy as np

from snnexp.datasets.base import Dataset
from snnexp.datasets.notes import logger
from snnexp.datasets.samples import Samples


class Xor(Dataset, name="xor"):
    """The four input pairs of exclusive or, used for both training and testing."""

    def read(self) -> Samples:
        logger.warning("XOR has only four samples, so the test set equals the training set.")
        X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (2, 1))
        return Samples(X, X[:, 0] ^ X[:, 1], is_test=np.arange(8) >= 4)
