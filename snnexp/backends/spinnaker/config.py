"""sPyNNaker's configuration: the user's files, overridden by the backend's settings."""

from configparser import Error, RawConfigParser
from pathlib import Path

import appdirs
from spinn_utilities.configs import CamelCaseConfigParser

from snnexp.backends.choice import Spinnaker
from snnexp.errors import InputError

FILE_NAME = "spynnaker.cfg"

_ADDRESS_OPTIONS = ("machine_name", "spalloc_server", "remote_spinnaker_url")
_FAULT_OPTIONS = ("down_cores", "down_chips", "down_links")
_MACHINE_OPTIONS = (*_ADDRESS_OPTIONS, *_FAULT_OPTIONS, "bmp_names", "version")
_VIRTUAL_OPTIONS = ("virtual_board", "width", "height")
# sPyNNaker reads no provenance by default, so lost spikes would go unnoticed.
_REPORTS = "read_router_provenance_data", "read_placements_provenance_data", "write_provenance"
_REQUIRED_OPTIONS = {
    "Reports": dict.fromkeys(_REPORTS, True),
    # Loads the input and collects the spikes in chunks that fit the board's memory.
    "Buffers": {"use_auto_pause_and_resume": True},
}


def build_spynnaker_config(board: Spinnaker) -> CamelCaseConfigParser:
    """Return the configuration for `board`, or raise `InputError` if it names no machine."""
    config = CamelCaseConfigParser()
    config.add_section("Machine")
    machine = config["Machine"]
    if board.virtual:
        side = "2" if board.board_version in (2, 3) else "8"
        machine.update(virtual_board="True", width=side, height=side)
    else:
        _read_user_files(config)
        _select_machine(board, config)
    if board.board_version:
        machine["version"] = str(board.board_version)
    elif not _is_set(config, "version"):
        machine["version"] = "5"
    config.read_dict(_REQUIRED_OPTIONS)
    return config


def get_time_scale_factor(config: RawConfigParser) -> float | None:
    """Return the configured time_scale_factor, if any."""
    option = "time_scale_factor"
    return config.getfloat("Machine", option) if _is_set(config, option) else None


def _read_user_files(config: CamelCaseConfigParser) -> None:
    """Read the files that sPyNNaker would read, in the same order."""
    directories = appdirs.site_config_dir(), appdirs.user_config_dir(), Path.home()
    for path in (*(Path(directory, f".{FILE_NAME}") for directory in directories), Path(FILE_NAME)):
        try:
            config.read(str(path))
            if _is_set(config, "machine_spec_file"):
                config.read(config["Machine"].pop("machine_spec_file"))
        except (Error, UnicodeError) as error:  # its message may quote a password
            raise InputError(f"{path} cannot be read: {type(error).__name__}.") from None


def _select_machine(board: Spinnaker, config: CamelCaseConfigParser) -> None:
    machine = config["Machine"]
    option = "machine_name" if board.host else "spalloc_server"
    address = board.host or board.spalloc_server
    if address and address != machine.get(option):
        # Another machine's management processor or faults must not be applied to this one.
        for name in _MACHINE_OPTIONS:
            machine.pop(name, None)
        machine[option] = address
    if board.spalloc_user:
        machine["spalloc_user"] = board.spalloc_user
    virtual = not address and machine.getboolean("virtual_board", False)
    if virtual or not any(_is_set(config, name) for name in _ADDRESS_OPTIONS):
        raise InputError(
            "No SpiNNaker board is named. Give backend.host=ADDRESS or backend.spalloc_server=URL, "
            f"or name one in ~/.{FILE_NAME}. To check the mapping without a board, add "
            "backend.virtual=true."
        )
    for name in _VIRTUAL_OPTIONS:
        machine.pop(name, None)


def _is_set(config: RawConfigParser, option: str) -> bool:
    return config["Machine"].get(option, "").lower() not in ("", "none")
