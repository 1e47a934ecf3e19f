"""The PyNN module for SpiNNaker, through sPyNNaker. It has not run on a board.

`setup()` accepts the settings of `snnexp.backends.choice.Spinnaker`, and `from_rest`.
"""

from typing import Any

from snnexp.backends.choice import Spinnaker
from snnexp.backends.pynn.module import build_module_namespace
from snnexp.backends.spinnaker.config import build_spynnaker_config
from snnexp.backends.spinnaker.engine import BoardEngine, BoardRun
from snnexp.backends.spinnaker.tables import build_board_tables  # noqa: F401 (for `Spinnaker`)

_runs: list[BoardRun] = []
_namespace = build_module_namespace("spinnaker", BoardEngine, board=None, from_rest=False, runs=[])
globals().update(_namespace)
__all__ = [*_namespace, "get_runs"]


def setup(*args: Any, from_rest: bool = False, **options: Any) -> int:
    """Discard any earlier network and start the clock at 0, without contacting a board.

    Each `run()` loads the network again and replays it from 0 ms. With `from_rest`, it simulates
    only its own interval, starting from the initial state and the weights learned so far.
    """
    settings = {key: options.pop(key) for key in Spinnaker().get_settings() if key in options}
    board = Spinnaker.from_config(Spinnaker(**settings))
    build_spynnaker_config(board)  # raises if no board is named
    _runs.clear()
    return _namespace["setup"](*args, board=board, from_rest=from_rest, runs=_runs, **options)


def get_runs() -> list[BoardRun]:
    """Return the mapping, load and provenance of each `run()` since `setup()`."""
    return list(_runs)
