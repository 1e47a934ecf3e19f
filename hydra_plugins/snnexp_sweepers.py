"""Hydra sweepers that delegate to snnexp.tasks.sweeps.

Hydra loads sweepers only from this namespace, and imports it in every program that uses Hydra, so
snnexp is imported lazily.
"""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from hydra.plugins.sweeper import Sweeper

if TYPE_CHECKING:
    from snnexp.tasks.sweeps.sweep import Sweep


class _Sweeper(Sweeper):
    def __init__(self, params: Any, **options: Any) -> None:
        self.params, self.options = params or {}, options

    def setup(self, **context: Any) -> None:
        self.context = context

    def sweep(self, arguments: list[str]) -> None:
        from snnexp.tasks.sweeps.sweep import Sweep

        yaml_overrides = [f"{key}={value}" for key, value in self.params.items()]
        self.run_sweep(Sweep(yaml_overrides + arguments, **self.context))

    @abstractmethod
    def run_sweep(self, sweep: "Sweep") -> None: ...


class GridSweeper(_Sweeper):
    def run_sweep(self, sweep: "Sweep") -> None:
        from snnexp.tasks.sweeps.grid import run_grid

        run_grid(sweep)


class OptunaSweeper(_Sweeper):
    def run_sweep(self, sweep: "Sweep") -> None:
        from snnexp.tasks.sweeps.search import Search

        Search.create(**self.options).run_search(sweep)
