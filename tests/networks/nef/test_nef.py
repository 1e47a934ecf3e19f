import numpy as np
import pytest
from sklearn.linear_model import Ridge

from snnexp.backends.choice import Backend
from snnexp.decoders.filters import apply_lowpass
from snnexp.errors import InputError
from snnexp.networks.nef import (
    Circuit,
    Dynamics,
    Ensemble,
    Integrator,
    Oscillator,
    Transformation,
    Tuning,
)
from snnexp.networks.nef.systems import compute_rms


def build_ensemble(size, dimensions=1, seed=0, timestep=0.2, **tuning):
    return Ensemble(size, dimensions, np.random.default_rng(seed), timestep, 5.0, Tuning(**tuning))


def test_tuning_curves_match_intercepts_and_peak_rates():
    cells = build_ensemble(50, 3)
    assert np.diag(cells.rates(cells.encoders)) == pytest.approx(cells.peak_rates)
    for offset, fires in ((-1e-6, False), (1e-6, True)):
        rates = cells.rates(cells.encoders * (cells.intercepts[:, None] + offset))
        assert ((np.diag(rates) > 0) == fires).all()


def test_tuning_curves_match_nengo():
    nengo = pytest.importorskip("nengo")
    cells, x = build_ensemble(30, timestep=1e-7, tau_m=20.0, tau_refrac=2.0), np.linspace(-1, 1, 21)
    lif = nengo.LIF(0.02, 0.002)
    gains, biases = lif.gain_bias(cells.peak_rates, cells.intercepts)
    expected = lif.rates(x[:, None] @ cells.encoders.T, gains, biases)
    assert cells.rates(x[:, None]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.needs_nest
def test_simulated_rates_match_tuning_curves():
    with Backend.from_config("nest").session(0.1, 0) as sim:
        circuit = Circuit(sim, np.random.default_rng(0), Tuning())
        cells = circuit.ensemble("cells", 40, 2, synapse=5.0)
        circuit.drive(cells, np.tile([0.5, -0.3], (10_500, 1)))
        circuit.cells[cells].record("spikes")
        sim.run(1050)
        ids, times = circuit.cells[cells].take_spikes()
    expected = cells.rates(np.array([[0.5, -0.3]]))[0]
    assert np.bincount(ids[times > 50], minlength=40) == pytest.approx(expected, abs=2, rel=0.02)


@pytest.mark.parametrize("size", [30, 600])  # primal and dual form
def test_decoders_match_sklearn_ridge(size):
    cells = build_ensemble(size)
    penalty = len(cells.points) * (cells.tuning.noise * cells.peak_rates.max()) ** 2
    ridge = Ridge(penalty, fit_intercept=False).fit(cells.rates(cells.points), cells.points**2)
    assert cells.decoders(np.square).ravel() == pytest.approx(ridge.coef_.ravel(), abs=1e-10)


def test_squared_error_scales_with_neuron_count_as_predicted():
    """Eliasmith and Anderson: from spike noise as 1 / N, and from distortion as 1 / N²."""
    sizes = [25, 50, 100, 200, 400]
    runs = [
        [Transformation(backend="numba", n_neurons=n, duration=1000, seed=s).run() for s in (0, 1)]
        for n in sizes
    ]
    for key, exponent, tolerance in (("rmse", -1, 0.2), ("static_rmse", -2, 0.4)):
        errors = [np.mean([run.metrics[key] ** 2 for run in row]) for row in runs]
        slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
        assert slope == pytest.approx(exponent, abs=tolerance)


@pytest.mark.parametrize(
    ("network_class", "settings"),
    [
        *((Transformation, {"function": name}) for name in ("identity", "square", "product")),
        (Integrator, {}),
        (Oscillator, {}),
    ],
)
def test_error_is_within_ten_percent_of_nengo(network_class, settings, monkeypatch, request):
    pytest.importorskip("nengo")
    monkeypatch.syspath_prepend(request.config.rootpath)
    from benchmarks.peers.nef_on_nengo import aligned_error, on_nengo

    systems = [
        network_class(backend="numba", duration=3000, seed=seed, **settings) for seed in (0, 1)
    ]
    errors = [aligned_error(s, s.simulate(s.signal(s.get_times()))[0]) for s in systems]
    assert np.mean(errors) < 1.1 * np.mean([on_nengo(system)["rmse"] for system in systems])


def test_integrator_holds_value():
    arrays = Integrator(backend="numba").run().arrays
    for start, level in ((0.6, 0.8), (1.3, 0.8), (2.6, -0.8), (3.3, -0.8)):
        held = (arrays["seconds"] > start) & (arrays["seconds"] < start + 0.2)
        assert arrays["decoded"][held].mean() == pytest.approx(level, abs=0.03)


def test_oscillator_has_configured_frequency():
    arrays = Oscillator(backend="numba", frequency=2.5).run().arrays
    free = arrays["seconds"] > 0.2
    x, y = arrays["decoded"][free].T
    turns = np.unwrap(np.arctan2(y, x)) / (2 * np.pi)
    assert np.polyfit(arrays["seconds"][free], turns, 1)[0] == pytest.approx(2.5, rel=0.002)
    assert compute_rms(arrays["decoded"] - arrays["ideal"]) < 0.03


def test_nonlinear_dynamics_converge_to_limit_cycle():
    class Hopf(Dynamics, abstract=True):
        def derivative(self, x):
            return 20 * (0.5 - (x**2).sum(axis=1, keepdims=True)) * x + 6 * x[:, ::-1] * [-1, 1]

        def signal(self, t):
            return np.outer(t < 0.1, [1.0, 0.0])

    decoded = Hopf(backend="numba", n_neurons=400, duration=2000).run().arrays["decoded"]
    assert np.hypot(*decoded[5000:].T).mean() == pytest.approx(np.sqrt(0.5), abs=0.02)


@pytest.mark.needs_nest
def test_backends_agree():
    nest, brian2, numba = (
        Oscillator(backend=name, n_neurons=60, duration=300).run().arrays["decoded"]
        for name in ("nest", "brian2", Backend.choices["numba"](precision="float64"))
    )
    assert compute_rms(nest) > 0.3
    assert brian2 == pytest.approx(nest, abs=1e-9)
    assert numba == pytest.approx(nest, abs=1e-9)


def test_lowpass_step_response_matches_closed_form():
    step = apply_lowpass(np.ones((100, 1)), tau=5.0, timestep=0.5)[:, 0]
    assert step == pytest.approx(1 - np.exp(-0.5 * np.arange(1, 101) / 5))


def test_saturation_is_reported():
    result = Transformation(backend="numba", amplitude=2.0, duration=500).run()
    assert "network.amplitude" in result.problems[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"peak_rates": [200, 600], "tau_refrac": 2.0}, "peak_rates must stay below 455 Hz"),
        ({"intercepts": [-1, 1]}, "network.intercepts"),
        ({"duration": 0.5}, "whole number of time steps"),
        ({"duration": 1e9}, "at most 10,000,000"),
        ({"n_neurons": 100_000, "duration": 1e6}, "GB of memory"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        Transformation(**settings).run()


def test_circuit_rejects_invalid_connections():
    with Backend.from_config("numba").session(0.2, 0) as sim:
        circuit = Circuit(sim, np.random.default_rng(0), Tuning())
        line, plane = circuit.ensemble("line", 10, 1, 5.0), circuit.ensemble("plane", 10, 2, 5.0)
        with pytest.raises(InputError, match="Cannot connect 2 dimensions to line"):
            circuit.connect(plane, line)
        with pytest.raises(InputError, match="must be finite"):
            circuit.connect(line, line, lambda x: np.where(x > 0, x, np.nan))
        with pytest.raises(InputError, match="2 finite values per time step"):
            circuit.drive(plane, np.zeros(10))
