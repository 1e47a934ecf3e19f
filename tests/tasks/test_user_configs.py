"""A user's YAML file is applied or rejected, for a new model and for a saved one."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from snnexp import DiamondClassifier, DiehlClassifier
from snnexp.tasks.config import CONFIG_MODULE
from snnexp.tasks.user_configs import BUILTIN_DIRECTORY

COMMON = ("backend=numba", "report=false", "workers=1")
COMPARE = pytest.param("compare", marks=pytest.mark.needs_nest)
TRAIN = (*COMMON, "dataset=iris", "network.min_showings=0", "network.n_receptors=8")


def write_config(name, text, encoding="utf-8"):
    path = Path("configs", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)


def load_config(directory):
    return OmegaConf.load(directory / "config.yaml")


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


@pytest.fixture
def print_config(cli, capsys):
    def run(*overrides):
        cli("--cfg=job", *overrides)
        return OmegaConf.create(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("suffix", ["yaml", "yml"])
@pytest.mark.parametrize(
    "prefix", ["", "---\n# @package _global_\n", "\ufeff# @package _global_\r\n", "\ufeff"]
)
def test_experiment_is_applied(print_config, prefix, suffix):
    write_config(f"experiment/mine.{suffix}", f"{prefix}seed: 7\n")
    assert print_config("experiment=mine").seed == 7


def test_package_header_after_comment_is_applied(print_config):
    write_config("experiment/mine.yaml", "# A long rest.\n---\n# @package network\nrest: 77.0\n")
    assert print_config("experiment=mine").network.rest == 77


def test_file_in_a_clone_is_applied_beside_presets(print_config):
    preset = "experiment/schmuker_iris.yaml"
    write_config(preset, (BUILTIN_DIRECTORY / preset).read_text())
    write_config("config.yaml", "of_another_application: true")
    write_config("experiment/mine.yaml", "defaults: [schmuker_iris, _self_]\nseed: 7")
    config = print_config("experiment=mine")
    assert (config.seed, config.network._target_.endswith("SchmukerClassifier")) == (7, True)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("experiment/mine", "seeds: 7", "'seeds'. Did you mean 'seed'?"),
        ("experiment/mine", "network.rest: 7", "Unknown top-level setting 'network.rest'"),
        ("experiment/mine", "default: [{override /dataset: iris}]", "setting 'default'"),
        ("experiment/mine", "network: diehl", "override /network: diehl"),
        ("experiment/mine", "network: {rests: 7}", "Did you mean 'rest'?"),
        ("experiment/mine", "network: {backend: numba}", "network.backend has no effect"),
        ("experiment/mine", "- seed", "got a list"),
        ("experiment/mine", "hydra: {sweeper: {params: {seed: '0,1'}}}", "Add -m"),
        ("experiment/mine", "hydra: {output_subdir: .hydra}", "must be null"),
        ("experiment/schmuker_iris", "seed: 7", "name of a built-in preset"),
        ("network/diamond_best", "rest: 7", "name of a built-in preset"),
        ("network/mine", "rest: 7", "name no class"),
    ],
)
def test_config_without_effect_is_rejected(cli, name, text, message):
    write_config(f"{name}.yaml", text)
    with pytest.raises(SystemExit) as raised:
        cli(name.replace("/", "="))
    assert message in raised.value.code
    assert "\n" not in raised.value.code


def test_ambiguous_or_undecodable_file_is_rejected(cli):
    write_config("experiment/mine.yaml", "seed: 7", "utf-16")
    with pytest.raises(SystemExit, match="not UTF-8"):
        cli("experiment=mine")
    write_config("experiment/mine.yml", "seed: 8")
    with pytest.raises(SystemExit, match="same name"):
        cli("experiment=mine")


def test_top_level_key_may_serve_an_interpolation(cli):
    write_config("experiment/mine.yaml", "pause: 60.0\nnetwork: {rest: '${pause}'}")
    assert load_config(cli(*TRAIN, "experiment=mine")).network.rest == 60


def test_saved_model_uses_explicit_settings_even_at_their_defaults(cli):
    model = cli(*TRAIN, "network.rest=77", "dataset.n_test=9") / "model.npz"
    evaluate = (*COMMON, "task=evaluate", f"model={model}")
    assert load_config(cli(*evaluate, "network=diamond")).network.settings.rest == 77
    rest = DiamondClassifier.rest
    write_config("experiment/mine.yaml", f"network: {{rest: {rest}}}\ndataset: {{n_test: null}}")
    directory = cli(*evaluate, "experiment=mine")
    assert load_config(directory).network.settings.rest == rest
    assert read_metrics(directory)["n_test"] > 9
    write_config("network/slow.yaml", "defaults: [diamond, _self_]\nrest: 88.0")
    assert load_config(cli(*evaluate, "network=slow")).network.settings.rest == 88
    with pytest.raises(SystemExit, match=r"The preset sets network"):
        cli(*evaluate, "network=diamond_best")


def test_size_that_saved_weights_do_not_fit_is_rejected(cli):
    X, y = np.random.default_rng(0).random((10, 4)), np.arange(10) % 2
    DiehlClassifier(n_neurons=6).initialise(X, y).save("model.npz")
    write_config("experiment/mine.yaml", "network: {n_neurons: 9}")
    with pytest.raises(SystemExit, match=r"do not fit the change of network\.n_neurons"):
        cli(*COMMON, "task=evaluate", "model=model.npz", "experiment=mine")


@pytest.mark.parametrize("task", ["evaluate", "predict", COMPARE])
def test_saved_model_uses_dataset_of_experiment(cli, task):
    model = cli(*TRAIN) / "model.npz"
    labels = np.resize(np.load(model)["classes"], 6)
    np.savez("new.npz", X=np.random.default_rng(0).uniform(1, 5, (6, 4)), y=labels)
    text = "defaults: [override /dataset: arrays]\ndataset: {path: new.npz}\nbackends: [numba,nest]"
    write_config("experiment/mine.yaml", text)
    directory = cli(*COMMON, f"task={task}", f"model={model}", "experiment=mine")
    assert sorted(pd.read_csv(directory / "predictions.csv")["index"]) == list(range(6))


def test_predict_index_is_source_row(cli):
    model = cli(*TRAIN) / "model.npz"
    Path("new.csv").write_text("a,b,c,d\n5.1,3,1,0.2\n,,,\n6.1,3,5,2\n")
    new_data = ("dataset=table", "dataset.path=new.csv")
    directory = cli(*COMMON, "task=predict", f"model={model}", *new_data)
    assert pd.read_csv(directory / "predictions.csv")["index"].tolist() == [0, 2]


def test_dataset_of_experiment_is_rejected_for_network_without_data(cli):
    write_config("experiment/mine.yaml", "defaults: [override /dataset: mnist5k]")
    with pytest.raises(SystemExit, match="reads no data set"):
        cli("network=synfire", "experiment=mine")


@pytest.mark.parametrize("task", ["evaluate", COMPARE])
def test_validated_model_is_scored_on_test_split(cli, task):
    trained = cli(*TRAIN, "dataset.validate=true")
    command = (*COMMON, f"task={task}", f"model={trained}/model.npz", "backends=[numba,nest]")
    test, validation = read_metrics(cli(*command)), read_metrics(trained)
    assert (test["scored_on"], validation["scored_on"]) == ("test", "validation")
    assert test["n_test"] > validation["n_test"]
    if task == "evaluate":
        assert read_metrics(cli(*command, "dataset.validate=true"))["scored_on"] == "validation"


def test_best_command_of_yaml_search_is_single_run_on_test_split(cli):
    text = """
defaults: [override /hydra/sweeper: optuna]
dataset: {validate: true}
hydra: {mode: MULTIRUN, sweeper: {n_trials: 1, params: {network.n_active: "1,2"}}}
"""
    write_config("experiment/search.yaml", text)
    best = (cli("-m", *TRAIN, "experiment=search") / "best.txt").read_text()
    assert read_metrics(cli(*shlex.split(best.splitlines()[1])[1:]))["scored_on"] == "test"


def test_changing_a_composed_config_leaves_the_registered_defaults():
    with initialize_config_module(CONFIG_MODULE, version_base=None):
        compose("config", ["network=diehl", "network.n_neurons=7"]).network.rate = 1.0
        network = compose("config", ["network=diehl"]).network
    assert (network.n_neurons, network.rate) == (DiehlClassifier.n_neurons, DiehlClassifier.rate)
