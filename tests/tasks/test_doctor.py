import re
from importlib.metadata import version

import pytest

from snnexp.analysis import selftest
from snnexp.tasks import doctor


@pytest.fixture
def replace_package(tmp_path, monkeypatch):
    """Make the processes that the doctor starts import this source in place of a simulator."""

    def replace(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return replace


@pytest.mark.needs_nest
def test_working_backends_are_listed_with_versions_and_capabilities(cli, capsys):
    cli("task=doctor", "backends=[nest,numba]")
    out = capsys.readouterr().out
    assert re.search(rf"^nest +{version('nest-simulator')} +works$", out, re.M)
    assert re.search(rf"^numba +{version('numba')} +works$", out, re.M)
    assert re.search(r"^SpikeNearestTripletRule +- +yes$", out, re.M)
    assert re.search(r"^nest: It was built with(out)? MPI\.", out, re.M)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("raise OSError('libgsl.so:\\ncannot open')", "OSError: libgsl.so: cannot open"),
        ("import os; os.kill(os.getpid(), 9)", "crashed with SIGKILL"),
    ],
)
@pytest.mark.needs_nest
def test_broken_simulator_is_reported_with_error_and_fix(
    cli, capsys, replace_package, source, expected
):
    replace_package("nest", source)
    with pytest.raises(SystemExit, match="do not work: nest"):
        cli("task=doctor", "backends=[nest]")
    out = capsys.readouterr().out
    assert expected in out
    assert "Fix: pip install --force-reinstall --no-deps 'nest-simulator==" in out


def test_hanging_simulator_times_out(replace_package, monkeypatch):
    replace_package("nest", "import time; time.sleep(600)")
    monkeypatch.setattr(selftest, "TIMEOUT", 1)
    assert "did not finish" in selftest.run_self_test("nest")


@pytest.mark.parametrize("works", [{"numba"}, set()])
def test_absent_simulators_fail_command_only_if_none_works(cli, capsys, monkeypatch, works):
    monkeypatch.setattr(doctor, "run_self_test", lambda name: None if name in works else "absent")
    monkeypatch.setattr(doctor, "get_version", lambda package: "1.0" if package in works else None)
    if works:
        cli("task=doctor")
    else:
        with pytest.raises(SystemExit, match="do not work"):
            cli("task=doctor")
    out = capsys.readouterr().out
    assert re.search(r"^spinnaker +- +absent$", out, re.M)
    assert "nest: Fix: pip install nest-simulator (it has wheels only for" in out
    assert "pip install '.[spinnaker]'" in out


def test_brian2_with_incompatible_numpy_suggests_version_pin(replace_package, monkeypatch):
    replace_package("brian2", "raise AttributeError('ndarray has no attribute ptp')")
    monkeypatch.setattr(doctor, "get_version", {"brian2": "2.9.0", "numpy": "2.4.1"}.get)
    assert "pip install 'numpy<2.4'" in doctor.check_backend("brian2").remark
