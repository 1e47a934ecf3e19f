import json

import pytest

from experiments.brunel import solve_siegert_rate
from snnexp.analysis.system_export import load_recordings


@pytest.mark.parametrize(("g", "eta", "rate"), [(6, 4, 55.8), (5, 2, 38.0), (4.5, 0.9, 6.5)])
def test_siegert_rate_equals_table_1_of_the_paper(g, eta, rate):
    assert solve_siegert_rate(g, eta) == pytest.approx(rate, abs=0.06)


def test_run_has_the_theoretical_rate_and_a_full_report(cli, capsys):
    directory = cli("network=brunel", "backend=numba", "network.size=500", "network.duration=400")
    means = json.loads((directory / "metrics.json").read_text())["populations"]["E"]
    assert means["rate_hz"] == pytest.approx(38.0, rel=0.1)
    assert 0.2 < means["cv_isi"] < 1
    assert f"E {means['rate_hz']:.4g} Hz" in capsys.readouterr().out
    figures = {path.stem for path in (directory / "figures").iterdir()}
    assert figures == {"rasters", "population_distributions", "population_rates", "signals"}
    (segment,) = load_recordings(directory, max_neurons=5).segments
    assert (len(segment.spiketrains), segment.analogsignals[0].shape) == (10, (4001, 3))
