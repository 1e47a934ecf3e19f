"""Spiking networks: their PyNN connectivity and training protocols."""

from snnexp.networks.circuits.brunel import Brunel
from snnexp.networks.circuits.conditioning import Conditioning
from snnexp.networks.circuits.forecast import LiquidForecast
from snnexp.networks.circuits.masquelier import Masquelier
from snnexp.networks.circuits.microcircuit import Microcircuit
from snnexp.networks.circuits.plasticity_protocols import RateTable, Window
from snnexp.networks.circuits.reward_learning import RewardedPatterns
from snnexp.networks.circuits.script.network import Script
from snnexp.networks.circuits.synfire import Synfire
from snnexp.networks.classifier import SpikingClassifier
from snnexp.networks.classifiers.association import AssociationClassifier
from snnexp.networks.classifiers.diamond import DiamondClassifier
from snnexp.networks.classifiers.diehl import DiehlClassifier
from snnexp.networks.classifiers.first_spike.evolution import EvolutionClassifier
from snnexp.networks.classifiers.first_spike.spikeprop import SpikePropClassifier
from snnexp.networks.classifiers.lsm.classifier import LiquidClassifier
from snnexp.networks.classifiers.lsnn.classifier import LSNNClassifier
from snnexp.networks.classifiers.nir.classifier import NirClassifier
from snnexp.networks.classifiers.schmuker import SchmukerClassifier
from snnexp.networks.classifiers.scnn.classifier import SpikingCNNClassifier
from snnexp.networks.nef import NefSystem
from snnexp.networks.network import Trial
from snnexp.networks.robots import Braitenberg, ClosedLoop, Grasp, LaneFollower
from snnexp.networks.system import SpikingSystem

__all__ = [
    "AssociationClassifier",
    "Braitenberg",
    "Brunel",
    "ClosedLoop",
    "Conditioning",
    "DiamondClassifier",
    "DiehlClassifier",
    "EvolutionClassifier",
    "Grasp",
    "LSNNClassifier",
    "LaneFollower",
    "LiquidClassifier",
    "LiquidForecast",
    "Masquelier",
    "Microcircuit",
    "NefSystem",
    "NirClassifier",
    "RateTable",
    "RewardedPatterns",
    "SchmukerClassifier",
    "Script",
    "SpikePropClassifier",
    "SpikingCNNClassifier",
    "SpikingClassifier",
    "SpikingSystem",
    "Synfire",
    "Trial",
    "Window",
]
