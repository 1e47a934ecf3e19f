"""Data sets: reading files into labelled arrays and splitting them."""

from snnexp.datasets.arrays import Arrays
from snnexp.datasets.audio import Sounds
from snnexp.datasets.base import Dataset
from snnexp.datasets.builtin.heidelberg import Shd, Ssc
from snnexp.datasets.builtin.iris import Iris
from snnexp.datasets.builtin.kather import Kather
from snnexp.datasets.builtin.mnist import Mnist, Mnist5k
from snnexp.datasets.builtin.xor import Xor
from snnexp.datasets.events import Events
from snnexp.datasets.images import Images
from snnexp.datasets.motions import Grasps, Motions
from snnexp.datasets.samples import Samples, Schema, Split
from snnexp.datasets.spike_trains import SpikeTrains
from snnexp.datasets.table import Table

__all__ = [
    "Arrays",
    "Dataset",
    "Events",
    "Grasps",
    "Images",
    "Iris",
    "Kather",
    "Mnist",
    "Mnist5k",
    "Motions",
    "Samples",
    "Schema",
    "Shd",
    "Sounds",
    "SpikeTrains",
    "Split",
    "Ssc",
    "Table",
    "Xor",
]
