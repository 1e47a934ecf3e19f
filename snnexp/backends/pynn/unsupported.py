"""The names that pyNN.nest or pyNN.brian2 exports for features that no backend has."""

from typing import Any, NoReturn

from snnexp.errors import UnsupportedError

_NAMES = (
    "CondAlphaPostSynapticResponse",
    "CondBetaPostSynapticResponse",
    "CondExpPostSynapticResponse",
    "CSAConnector",
    "CurrExpPostSynapticResponse",
    "NativeCellType",
    "NativeElectrodeType",
    "NativeSynapseType",
    "SmallWorldConnector",
    "native_cell_type",
    "native_electrode_type",
    "native_synapse_type",
)


def build_unsupported_names(backend: str) -> dict[str, type]:
    """Return classes that raise when they are called. A name that the backend has replaces one."""

    def reject_call(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(f"{backend} cannot run {type(self).__name__}. No backend can.")

    return {name: type(name, (), {"__init__": reject_call}) for name in _NAMES}
