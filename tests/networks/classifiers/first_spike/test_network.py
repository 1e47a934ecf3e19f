import json
import signal

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import cross_val_score

from snnexp import EvolutionClassifier, SpikePropClassifier, SpikingClassifier, preset
from snnexp.datasets import Iris, Xor
from snnexp.decoders.trains import first_times
from snnexp.errors import InputError
from snnexp.networks import training
from tests.support.stored_models import FORMAT1_MODELS

CASES = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
FAST = {"backend": "numba", "workers": 1}
SHORT_TRAINING = {"spikeprop": {"min_showings": 0, "epochs": 10}, "evolution": {"epochs": 10}}


@pytest.fixture(scope="module")
def iris():
    return Iris().load()


def build_classifier(name, **settings):
    return preset(name, **FAST | SHORT_TRAINING[name] | settings)


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


@pytest.mark.parametrize("backend", ["nest", "brian2", "numba"])
@pytest.mark.parametrize("name", SHORT_TRAINING)
def test_simulators_match_host_spike_times(name, backend, iris):
    model, X = build_classifier(name).fit(*iris[:2]).set_params(backend=backend), iris.X_test[:12]
    host, responses = (
        model.forward(model.compute_input_steps(X), model.state_),
        [*model.simulate(X, None)],
    )
    for layer, (steps, _) in zip(("hidden", "output"), host, strict=True):
        spikes = [response[layer] for response in responses]
        assert all(len(set(s.ids)) == len(s.ids) for s in spikes)
        times = np.minimum([first_times(s, steps.shape[1]) for s in spikes], model.duration)
        distances = abs(np.rint(times / model.timestep) - steps)
        assert len(np.unique(steps)) > 10
        assert (
            distances.max() <= 1 and distances.mean() < 0.03
        )  # the sample before has not quite faded


def test_spikeprop_learns_tables_of_any_scale():
    model = SpikePropClassifier(**FAST)
    assert cross_val_score(model, *load_iris(return_X_y=True)).mean() > 0.93
    X, y = load_wine(return_X_y=True)
    X = np.column_stack([X * np.logspace(-6, 6, X.shape[1]) - 5, np.ones(len(X))])
    X[7] *= 1000  # a row in other units
    assert cross_val_score(model, X, y, cv=3).mean() > 0.92


@pytest.mark.parametrize("mutation", ["gaussian", "cauchy"])
def test_evolution_learns_iris_and_xor(mutation, iris):
    model = EvolutionClassifier(mutation=mutation, epochs=100, **FAST)
    assert model.fit(*iris[:2]).score(iris.X_test, iris.y_test) > 0.85
    assert model.fit(*Xor().load()[:2]).predict(CASES).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    "mutation, distribution", [("gaussian", stats.norm), ("cauchy", stats.cauchy)]
)
@pytest.mark.parametrize("gene", ["weights", "delays"])
def test_mutations_follow_selected_distribution(mutation, distribution, gene, iris):
    model = EvolutionClassifier(mutation=mutation, n_hidden=200).initialise(*iris[:2])
    key, state = f"hidden.{gene}", model.state_
    change = model.draw_mutant(1e-5, np.random.default_rng(0))[key] - state[key]
    scale = 1e-5 * (state["hidden.unit"] if gene == "weights" else model.delay_step)
    assert stats.kstest(change.ravel() / scale, distribution.cdf).pvalue > 0.01


def test_delays_evolve_within_bounds_unless_delay_step_is_zero(iris):
    drawn = build_classifier("evolution").initialise(*iris[:2]).state_["hidden.delays"]
    mutated, fixed = (
        build_classifier("evolution", mutation="cauchy", delay_step=step).fit(*iris[:2])
        for step in (50.0, 0.0)
    )
    delays = mutated.state_["hidden.delays"]
    assert abs(delays - drawn).mean() > 0.5
    assert mutated.timestep - 1e-9 <= delays.min() and delays.max() <= mutated.max_delay + 1e-9
    assert fixed.state_["hidden.delays"] == pytest.approx(drawn)


@pytest.mark.needs_nest
def test_xor_preset_fires_at_published_times(cli):
    model = SpikingClassifier.load(
        cli("experiment=spikeprop_xor_paper", "backend=numba", "report=false") / "model.npz"
    ).set_params(backend="nest")
    responses = list(model.simulate(CASES, ["input"]))
    inputs = [first_times(response["input"], 3).tolist() for response in responses]
    assert inputs == [[6, 6, 0], [6, 0, 0], [0, 6, 0], [0, 0, 0]]
    times = [response["output"].times.item() for response in responses]
    assert times == pytest.approx([16, 10, 10, 16], abs=1)
    assert model.predict(CASES).tolist() == [0, 1, 1, 0]
    hidden, output = model.state_["hidden.weights"], model.state_["output.weights"]
    assert (hidden.shape, output.shape) == ((3, 16, 5), (5, 16, 1))
    assert min(hidden.min(), output[1:].min()) >= 0 >= output[0].max()


@pytest.mark.parametrize("revival", [0.0, 0.01])
def test_revival_trains_silent_network(revival, iris):
    model = SpikePropClassifier(revival=revival, **FAST).initialise(*iris[:2])
    model.state_["hidden.weights"] *= 0.1
    model.state_["output.weights"] *= 0.1
    assert set(model.predict(iris.X_test)) == {model.no_answer_}
    y = np.searchsorted(model.classes_, iris.y_train)
    list(model.train_epochs(iris.X_train, y, range(400)))
    score = model.score(iris.X_test, iris.y_test)
    assert score > 0.85 if revival else score == 0


@pytest.mark.parametrize("encoder", ["first_spike", "rank_order", "phase"])
def test_timing_encoders_give_one_spike_per_input(encoder, iris):
    model = SpikePropClassifier(encoder=encoder, jitter=0.5, **FAST).fit(*iris[:2])
    ids = next(model.simulate(iris.X_test, ["input"]))["input"].ids
    assert len(set(ids)) == len(ids)
    assert model.score(iris.X_test, iris.y_test) > 0.8


@pytest.mark.parametrize("name", SHORT_TRAINING)
def test_resumed_training_equals_uninterrupted_training(name, iris, tmp_path, monkeypatch):
    uninterrupted, path = build_classifier(name).fit(*iris[:2]), tmp_path / "checkpoint.npz"
    save = SpikingClassifier.save

    def save_and_stop(model, path, **notes):
        save(model, path, **notes)
        if notes["shown"] == 4 * len(iris.y_train):
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(SpikingClassifier, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        build_classifier(name).fit(*iris[:2], path)
    resumed = build_classifier(name).fit(*iris[:2], path)  # starting again would be stopped again
    assert all(
        np.array_equal(value, resumed.state_[key]) for key, value in uninterrupted.state_.items()
    )
    assert np.array_equal(resumed.learning_curve_, uninterrupted.learning_curve_)


@pytest.mark.parametrize("name", SHORT_TRAINING)
def test_format1_models_give_stored_predictions(name):
    expected = np.load(FORMAT1_MODELS / "first_spike_expected.npz")
    model = SpikingClassifier.load(FORMAT1_MODELS / f"{name}.npz")
    assert np.array_equal(model.predict(expected["X"]), expected[name])
    with pytest.raises(InputError, match=r"other network\.fields"):
        SpikingClassifier.load(FORMAT1_MODELS / f"{name}.npz", fields=7)


@pytest.mark.parametrize("name", SHORT_TRAINING)
def test_xor_through_fit_evaluate_and_predict_tasks(name, cli):
    fitted = cli(f"network={name}", "dataset=xor", "backend=numba", f"report={name == 'spikeprop'}")
    assert read_metrics(fitted)["accuracy"] == 1
    model = f"model={fitted / 'model.npz'}"
    assert (
        read_metrics(cli("task=evaluate", model, "backend=numba", "report=false"))["accuracy"] == 1
    )
    rows = (
        (cli("task=predict", model, "dataset=xor", "backend=numba") / "predictions.csv")
        .read_text()
        .splitlines()
    )
    assert [row.split(",")[-1] for row in rows[1:5]] == ["0", "1", "1", "0"]


@pytest.mark.parametrize(
    "name, settings, message",
    [
        ("spikeprop", {"encoder": "poisson"}, "one timed spike"),
        ("spikeprop", {"early": 30.0}, "network.early < late < duration"),
        ("spikeprop", {"tau": 20.0}, "network.rest must be at least 160"),
        ("spikeprop", {"tau": 0.007}, "network.tau must be at least 0.1 ms"),
        ("spikeprop", {"early": 1.0, "late": 2.0}, "No spike reaches the hidden layer"),
        ("spikeprop", {"n_inhibitory": 20}, "must be below"),
        ("spikeprop", {"n_hidden": 10**9}, "would need about"),
        ("evolution", {"parents": 40}, "nothing is selected"),
        ("evolution", {"mutation": "levy"}, "'gaussian' or 'cauchy'"),
    ],
)
def test_invalid_settings_raise_input_error(name, settings, message, iris):
    with pytest.raises(InputError, match=message):
        build_classifier(name, **settings).fit(*iris[:2])


def test_mapping_check_omits_training_network(cli, capsys):
    run = cli("network=evolution", "dataset=xor", "backend=spinnaker", "backend.virtual=true")
    assert list(json.loads((run / "metrics.json").read_text())["spinnaker"]) == ["testing"]
    assert "STDP" not in capsys.readouterr().out


@pytest.mark.parametrize("name", SHORT_TRAINING)
def test_interrupt_in_compiled_kernel_raises_keyboard_interrupt(name, iris):
    build_classifier(name).fit(*iris[:2])  # compiles
    model = build_classifier(name, epochs=10**6, n_hidden=200, batch_size=120).initialise(*iris[:2])
    y = np.searchsorted(model.classes_, iris.y_train)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for seconds in np.linspace(0.03, 0.06, 8):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
                list(model.train_epochs(iris.X_train, y, range(model.epochs)))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
