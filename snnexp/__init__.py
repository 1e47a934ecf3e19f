"""Spiking-network experiments, written once in PyNN and run on any simulator."""

from importlib import import_module
from typing import Any

from snnexp.utils.presenter import register_presenter

# Imported on first use, so that a plain PyNN script imports only its backend.
_MODULE_BY_NAME = {
    "AssociationClassifier": "networks",
    "DiamondClassifier": "networks",
    "DiehlClassifier": "networks",
    "EvolutionClassifier": "networks",
    "LSNNClassifier": "networks",
    "LiquidClassifier": "networks",
    "LiquidForecast": "networks",
    "NirClassifier": "networks",
    "SchmukerClassifier": "networks",
    "SpikePropClassifier": "networks",
    "SpikingCNNClassifier": "networks",
    "SpikingClassifier": "networks",
    "load_run": "report.interactive",
    "preset": "tasks.config",
}
__all__ = list(_MODULE_BY_NAME)

register_presenter("snnexp.report.interactive")


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'snnexp' has no attribute '{name}'")
    return getattr(import_module(f"snnexp.{_MODULE_BY_NAME[name]}"), name)
