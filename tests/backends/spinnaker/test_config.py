"""Board selection in sPyNNaker's configuration. No test contacts a board."""

import pytest
from spinnman.spalloc import spalloc_allocator

from snnexp.backends.choice import Spinnaker
from snnexp.backends.spinnaker.config import build_spynnaker_config
from snnexp.backends.spinnaker.launch import LOG_FILE, run_python
from snnexp.errors import InputError, SnnexpError

USER_CONFIG = """[Machine]
machineName = lab.invalid
version = 3
bmp_names = bmp.invalid
[Mapping]
placer = CustomPlacer
"""


def get_machine_options(**settings):
    return dict(build_spynnaker_config(Spinnaker.from_config(Spinnaker(**settings)))["Machine"])


@pytest.mark.parametrize(
    "config_text", ["", "[Machine]\nmachine_name = None\nvirtual_board = True"]
)
def test_missing_board_error_names_the_settings(cli, board, home, config_text):
    (home / ".spynnaker.cfg").write_text(config_text)
    with pytest.raises(SystemExit, match=r"backend\.host=.*spalloc_server=.*backend\.virtual=true"):
        cli("backend=spinnaker")


def test_configured_board_is_the_default(home):
    (home / ".spynnaker.cfg").write_text(USER_CONFIG)
    expected = {"machinename": "lab.invalid", "version": "3", "bmpnames": "bmp.invalid"}
    assert get_machine_options() == get_machine_options(host="lab.invalid") == expected


def test_working_directory_and_spec_file_override_home(home, tmp_path):
    (home / ".spynnaker.cfg").write_text(USER_CONFIG)
    (tmp_path / "spynnaker.cfg").write_text("[Machine]\nversion = 4\nmachine_spec_file = spec")
    (tmp_path / "spec").write_text("[Machine]\nmachine_name = spec.invalid")
    assert get_machine_options() == {
        "machinename": "spec.invalid",
        "version": "4",
        "bmpnames": "bmp.invalid",
    }


def test_named_board_drops_options_of_configured_machine(home):
    (home / ".spynnaker.cfg").write_text(USER_CONFIG)
    assert get_machine_options(host="new.invalid") == {"machinename": "new.invalid", "version": "5"}
    assert get_machine_options(spalloc_server="pool.invalid", spalloc_user="me") == {
        "spallocserver": "pool.invalid",
        "spallocuser": "me",
        "version": "5",
    }
    assert (
        build_spynnaker_config(Spinnaker(host="new.invalid"))["Mapping"]["placer"] == "CustomPlacer"
    )


def test_virtual_board_ignores_user_files(home):
    (home / ".spynnaker.cfg").write_text(USER_CONFIG)
    expected = {"virtualboard": "True", "width": "8", "height": "8", "version": "5"}
    assert get_machine_options(virtual=True) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"host": "a.invalid", "virtual": True}, "only one of"),
        ({"host": "a.invalid", "spalloc_server": "b.invalid"}, "only one of"),
        ({"spalloc_server": "https://me:secret@b.invalid/"}, "SPALLOC_PASSWORD"),
        ({"virtual": True, "neurons_per_core": 256}, "neurons_per_core"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message) as caught:
        get_machine_options(**settings)
    assert "secret" not in str(caught.value)


def test_invalid_file_is_named_but_not_quoted(home):
    (home / ".spynnaker.cfg").write_text("spalloc_server = https://me:secret@b.invalid/")
    with pytest.raises(InputError, match=r"\.spynnaker\.cfg cannot be read") as caught:
        get_machine_options()
    assert "secret" not in str(caught.value)


def test_spynnaker_reads_the_merged_file_and_no_other(home, tmp_path):
    (home / ".spynnaker.cfg").write_text(USER_CONFIG + "[Reports]\nwrite_provenance = False")
    script = """
from spinn_front_end_common.interface.config_setup import add_spinnaker_cfg
from spinn_machine.version.version_factory import version_factory
from spinn_utilities import config_holder as c
add_spinnaker_cfg()
c.set_cfg_files("spynnaker.cfg", "")
c.load_config()
print("READ", c.get_config_str("Machine", "machine_name"), version_factory().number,
      c.get_config_str("Mapping", "placer"), c.get_config_bool("Reports", "write_provenance"))
"""
    (scratch := tmp_path / "scratch").mkdir()
    run_python(["-c", script], build_spynnaker_config(Spinnaker(host="new.invalid")), scratch)
    assert "READ new.invalid 5 CustomPlacer True" in (scratch / LOG_FILE).read_text()


@pytest.mark.parametrize(
    ("drive", "pattern"), [("shared", "SHARED_PATH"), ("Shared with groups", "SHARED_WITH_PATH")]
)
def test_child_working_directory_names_the_ebrains_collab(monkeypatch, tmp_path, drive, pattern):
    (user_directory := tmp_path / "drive" / drive / "My collab" / "code").mkdir(parents=True)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.chdir(user_directory)
    script = "import os; os.mkdir('reports'); print(os.getcwd())"
    run_python(["-c", script], build_spynnaker_config(Spinnaker(virtual=True)), scratch)
    match = getattr(spalloc_allocator, pattern).match((scratch / LOG_FILE).read_text())
    assert match.groups()[-1] == "My collab"
    assert not list(user_directory.iterdir())


def test_child_failure_reports_cause_without_password(home, tmp_path):
    server = "https://me:secret@pool.invalid/"
    (home / ".spynnaker.cfg").write_text(f"[Machine]\nspalloc_server = {server}")
    (scratch := tmp_path / "scratch").mkdir()
    with pytest.raises(SnnexpError, match=r"OSError: no https://pool\.invalid/\n.*scratch"):
        run_python(
            ["-c", f"raise OSError('no {server}')"], build_spynnaker_config(Spinnaker()), scratch
        )
    assert [path.name for path in scratch.iterdir()] == [LOG_FILE]
