"""The benchmark command, on its smallest case."""

import json
import sys

import pytest

from benchmarks.peers import __main__ as command_line


@pytest.mark.needs_nest
def test_benchmark_measures_resumes_and_fails_if_activity_differs(tmp_path, monkeypatch):
    single_run = command_line.PEERS["numba64"]._replace(runs=1, caches_code=False)
    monkeypatch.setitem(command_line.PEERS, "numba64", single_run)
    selection = ["--case", "cuba-4000", "--peer", "numba64", "nest", "--resume"]
    monkeypatch.setattr(sys, "argv", ["peers", "--out", str(tmp_path), *selection])
    command_line.main()
    store = tmp_path / "benchmarks.json"
    results = json.loads(store.read_text())
    assert results["cuba-4000"]["nest"]["spikes"]["1"] > 10000
    results["cuba-4000"]["nest"]["spikes"]["1"] *= 2
    store.write_text(json.dumps(results))
    with pytest.raises(SystemExit, match="differs from the Numba backend's in: cuba-4000 on nest"):
        command_line.main()
    assert "**differs**" in (tmp_path / "benchmarks.md").read_text(encoding="utf-8")


def test_uninstalled_peer_is_reported_and_measured_once_installed(tmp_path, monkeypatch):
    def run_command(installed_version, *options):
        monkeypatch.setattr(command_line, "get_version", lambda package: installed_version)
        selection = ["--case", "cuba-4000", "diamond", "--peer", "annarchy"]
        monkeypatch.setattr(sys, "argv", ["peers", "--out", str(tmp_path), *selection, *options])
        command_line.main()
        return (tmp_path / "benchmarks.md").read_text(encoding="utf-8")

    result = {"build": 20.0, "simulate": 0.05, "samples": 1, "spikes": {"1": 100}}
    monkeypatch.setattr(command_line, "measure", lambda case, peer: result)
    monkeypatch.setattr(command_line.report, "plot", lambda results: "")
    page = run_command(None)
    assert page.count("| ANNarchy, float32 |  | not installed |") == 1  # it does not run Diamond
    expected_row = "| ANNarchy, float32 | 20 s | 50 ms |"
    assert expected_row in run_command("5.0", "--resume")
    assert expected_row in run_command(None)  # the stored measurement is kept
