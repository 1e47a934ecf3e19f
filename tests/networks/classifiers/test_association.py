import json

import numpy as np
import pytest

from snnexp import AssociationClassifier, SpikingClassifier
from snnexp.datasets import Iris
from snnexp.errors import UnsupportedError
from snnexp.networks.training import OnlineTrainer
from snnexp.plasticity import Hebb, HebbWithDecay, PostsynapticGating, Stdp
from tests.support.stored_models import FORMAT1_MODELS

RATE_RULES = ["hebb", "hebb_decay", "pre_gated", "post_gated", "covariance"]
WINDOWS = [Stdp(window=window) for window in ("asymmetric", "symmetric", "potentiating")]


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


@pytest.mark.parametrize("rule", RATE_RULES + WINDOWS)
def test_each_rule_classifies_with_defaults_without_saturating(rule):
    data = Iris().load()
    model = AssociationClassifier(backend="numba", workers=1, rule=rule, epochs=5)
    assert model.fit(data.X_train, data.y_train).score(data.X_test, data.y_test) > 0.85
    # A weight grows with the number of presentations in which its receptor is active.
    max_activations = model.epochs * (model.features(data.X_train) > 0).sum(axis=0).max()
    assert model.state_["weights"].max() < min(0.001 * max_activations, 0.2)


def test_explicit_rule_setting_overrides_network_default():
    def weights(rule):
        data = Iris().load()
        model = AssociationClassifier(backend="numba", rule=rule)
        return model.fit(data.X_train, data.y_train).state_["weights"]

    assert weights(Hebb(learning_rate=1.0)) == pytest.approx(100 * weights("hebb"))
    # Only the synapses of the last few samples survive, each with at most `n_active` receptors.
    assert np.count_nonzero(weights(HebbWithDecay(decay=0.1))) <= 3 * AssociationClassifier.n_active
    assert not weights(PostsynapticGating(threshold=1.0)).any()
    assert (weights(Stdp(A_minus=0.0)) >= weights("stdp")).all()


@pytest.mark.parametrize("rule", ["stdp", "hebb", "pre_gated"])
def test_initial_weights_do_not_mask_learned_weights(rule):
    data = Iris().load()
    model = AssociationClassifier(backend="numba", workers=1, rule=rule, w_initial=0.5)
    assert model.fit(data.X_train, data.y_train).score(data.X_test, data.y_test) > 0.85


def test_resumed_training_restores_rule_memory(tmp_path, monkeypatch):
    data, path = Iris().load(), tmp_path / "checkpoint.npz"
    uninterrupted, stopped = (
        AssociationClassifier(backend="numba", rule="covariance", samples_per_build=50)
        for _ in range(2)
    )
    uninterrupted.fit(data.X_train, data.y_train)
    train = OnlineTrainer.train
    with monkeypatch.context() as patch:
        patch.setattr(OnlineTrainer, "train", lambda *arguments: [next(train(*arguments))])
        stopped.fit(data.X_train, data.y_train, path)
    assert SpikingClassifier.load(path).state_["memory.seen"] == 50
    stopped.fit(data.X_train, data.y_train, path)
    assert np.array_equal(stopped.state_["weights"], uninterrupted.state_["weights"])
    assert stopped.score(data.X_test, data.y_test) > 0.85


@pytest.mark.needs_nest
def test_saved_model_records_where_rule_ran(cli):
    rule = "rule=stdp", "rule.window=potentiating"
    run = cli("network=association", "dataset=iris", "workers=1", *rule)
    assert "computed on the host" in (run / "report.html").read_text(encoding="utf-8")
    again = cli("task=evaluate", f"model={run}/model.npz", "backend=numba", "report=false")
    assert read_metrics(again)["learned_on"] == read_metrics(run)["learned_on"] == "host"
    assert read_metrics(again)["accuracy"] == read_metrics(run)["accuracy"] > 0.85


def test_evaluate_rejects_rule_change_and_notes_training_settings(cli, capsys):
    stored = FORMAT1_MODELS / "association.npz"
    command = "task=evaluate", f"model={stored}", "dataset=iris", "backend=numba", "report=false"
    for other in ("rule=post_gated", "rule=stdp rule.A_plus=0.5"):
        with pytest.raises(SystemExit, match="has already learned"):
            cli(*command, *other.split())
    cli(*command, f"rule={SpikingClassifier.load(stored).rule.name}")
    assert "not trained again" not in capsys.readouterr().err
    cli(*command, "network.epochs=5")
    assert "not trained again, so a change of network.epochs" in capsys.readouterr().err


def test_swept_rules_share_a_setting(cli):
    sweep = "-m", "network=window", "rule=hebb,pre_gated", "backend=numba", "report=false"
    runs = list(cli(*sweep, "rule.learning_rate=2", "workers=1").glob("*/config.yaml"))
    assert ["learning_rate: 2" in run.read_text() for run in runs] == [True, True]
    with pytest.raises(SystemExit, match="Did you mean 'learning_rate'"):
        cli(*sweep, "rule.lerning_rate=2", "workers=1")


def test_format1_model_gives_stored_predictions():
    model = SpikingClassifier.load(FORMAT1_MODELS / "association.npz")
    data = Iris().load()
    assert model.predict(data.X_test).tolist() == model.notes_["predicted"]


def test_spinnaker_training_is_unsupported():
    with pytest.raises(UnsupportedError, match="Train there"):
        AssociationClassifier(backend="spinnaker").validate_backend(learning=True)


@pytest.mark.parametrize(
    "command, message",
    [
        ("network=diamond rule=hebb", "network=diamond takes no rule=.*conditioning"),
        ("network=synfire rule=hebb", "takes no rule="),
        ("network=window rule=heb", "Did you mean 'hebb'"),
        ("network=reward rule.learning_rate=0.1", "choose one too.* is rule=reward_stdp.$"),
        ("network=grasp rule.tau_plus=9", "is rule=stdp.$"),
        ("network=diamond rule.A_plus=0.1", "takes no rule="),
        ("network=grasp network.time_limit=100", "scored as a whole"),
        ("network=window rule=stdp rule.tau_plus=0", "rule.tau_plus should be greater than 0"),
        ("network=window rule=pre_gated rule.threshold=meen", "valid number or 'mean', not 'meen'"),
        ("network=association rule=stdp rule.window=symmetric rule.A_minus=0.005", "narrow peak"),
        ("network=conditioning rule=reward_stdp", "gives none"),
        ("network=association rule=stdp rule.window=anti_hebbian", "network.lag=-20"),
        ("network=conditioning network.lag=100", "network.rest"),
    ],
)
def test_invalid_commands_exit_with_message(cli, command, message):
    with pytest.raises(SystemExit, match=message):
        cli(*command.split())
