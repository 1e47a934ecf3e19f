"""The interface through which models and results display themselves.

Reports are built in a higher layer than networks. The package's `__init__` therefore names the
module that implements `Presenter`, and networks depend only on this protocol.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol

_module_name = ""


class Presenter(Protocol):
    """Builds a `ReportView` or a `neo.Block` from objects of the `networks` layer."""

    def view_model(self, model: Any) -> Any: ...

    def view_evaluation(self, model: Any, data: Any) -> Any: ...

    def view_comparison(self, model: Any, data: Any, backends: Sequence[Any]) -> Any: ...

    def view_result(self, result: Any) -> Any: ...

    def build_response_block(
        self, model: Any, X: Any, record: Sequence[str] | None, voltages: bool
    ) -> Any: ...

    def build_result_block(self, result: Any, max_neurons: int | None) -> Any: ...


def register_presenter(module_name: str) -> None:
    """Select the module that implements `Presenter`. It is imported on first use."""
    global _module_name
    _module_name = module_name


def load_presenter() -> Presenter:
    """Import and return the registered module."""
    module: Any = import_module(_module_name)
    return module
