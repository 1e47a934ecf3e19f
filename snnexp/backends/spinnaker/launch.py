"""Runs sPyNNaker in a child process, with a temporary home and working directory.

sPyNNaker finds its configuration only in those directories, and writes to both.
"""

import os
import pickle
import re
import shutil
import site
import subprocess
import sys
from configparser import RawConfigParser
from pathlib import Path
from tempfile import mkdtemp

from snnexp.backends.spinnaker.config import FILE_NAME
from snnexp.backends.spinnaker.messages import RunRequest, RunResponse
from snnexp.errors import SnnexpError

REQUEST_FILE, RESPONSE_FILE, LOG_FILE = "request.pickle", "response.pickle", "spynnaker.log"


def launch_request(request: RunRequest, config: RawConfigParser) -> RunResponse:
    """Run `request`. On failure, keep the log and reports in a directory private to the user."""
    directory = Path(mkdtemp(prefix="snnexp-spinnaker-"))
    (directory / REQUEST_FILE).write_bytes(pickle.dumps(request))
    run_python(["-m", "snnexp.backends.spinnaker.child", str(directory)], config, directory)
    response = pickle.loads((directory / RESPONSE_FILE).read_bytes())
    shutil.rmtree(directory)
    return response


def run_python(arguments: list[str], config: RawConfigParser, directory: Path) -> None:
    """Run Python with `arguments`, with `directory` as its home and `config` as sPyNNaker's."""
    config_file, missing_directory = directory / f".{FILE_NAME}", str(directory / "config")
    env = os.environ | {
        "HOME": str(directory),
        "XDG_CONFIG_HOME": missing_directory,
        "XDG_CONFIG_DIRS": missing_directory,
        "PYTHONUSERBASE": site.getuserbase(),  # packages under the real home stay importable
    }
    command, cwd = [sys.executable, *arguments], _create_working_directory(directory)
    try:
        with config_file.open("w") as file:
            config.write(file)
        with (directory / LOG_FILE).open("w") as log:
            # Not subprocess.run, which on Ctrl-C kills the child before it releases the board.
            status = subprocess.Popen(command, cwd=cwd, env=env, stdout=log, stderr=log).wait()
    finally:
        config_file.unlink()  # it may hold a password
    if status:
        log_text = (directory / LOG_FILE).read_text(errors="replace")
        cause = _find_last_exception(log_text) or f"exit status {status}"
        raise SnnexpError(f"sPyNNaker failed: {cause}\nIts log and reports are in {directory}.")


def _create_working_directory(scratch_directory: Path) -> Path:
    """In an EBRAINS drive, recreate the user's working directory path under `scratch_directory`.

    sPyNNaker reads the collab to charge from that path. In the user's directory itself it would
    write reports, and apply a local spynnaker.cfg over the machine that the command names.
    """
    directory = Path.cwd()
    if not re.search("/(shared|Shared with [^/]+)/", directory.as_posix()):
        return scratch_directory
    mirror = scratch_directory / directory.relative_to(directory.anchor)
    mirror.mkdir(parents=True, exist_ok=True)
    return mirror


def _find_last_exception(log: str) -> str:
    """Return the last exception in `log`, without the credentials of any URL."""
    errors = re.findall(r"^ +File .*\n(?: .*\n)*(\S.*)", log, re.MULTILINE)
    return re.sub(r"://\S*@", "://", errors[-1]) if errors else ""
