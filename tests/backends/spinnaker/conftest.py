import pytest

from snnexp.backends.spinnaker import engine
from tests.support.spinnaker_stand_in import StandInBoard


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    """Use an empty home and working directory, so that no test finds a configured board."""
    directory = tmp_path / "home"
    directory.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(directory))
    for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, str(directory / name))
    return directory


@pytest.fixture
def board(monkeypatch):
    """Replace the sPyNNaker process with the stand-in, which contacts no host."""
    stand_in = StandInBoard()
    monkeypatch.setattr(engine, "launch_request", stand_in)
    return stand_in
