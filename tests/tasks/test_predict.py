"""task=predict, and task=evaluate on the user's files."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_iris

from snnexp import SchmukerClassifier

QUICK = ["backend=numba", "report=false"]
TRAIN = ["network=schmuker", "network.min_showings=400", *QUICK]
IRIS = load_iris(as_frame=True)
FLOWERS = IRIS.data.assign(species=IRIS.target_names[IRIS.target])
NEW = ["dataset=table", "dataset.path=new.csv"]


def read_predictions(directory):
    with (directory / "predictions.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_column(directory, name):
    return [row[name] for row in read_predictions(directory)]


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


@pytest.fixture
def trained(cli, tmp_path):
    FLOWERS[::2].assign(id=range(75)).to_csv("my.csv", index=False)
    return cli(*TRAIN, "dataset=table", "dataset.path=my.csv", "dataset.label=species")


@pytest.fixture
def run_task(cli, trained):
    return lambda task, *overrides: cli(
        f"task={task}", f"model='{trained}/model.npz'", *QUICK, *overrides
    )


def test_predict_needs_only_the_model_and_matches_columns_by_name(run_task, tmp_path):
    (tmp_path / "my.csv").unlink()
    IRIS.data[1::2].to_csv("new.csv", index=False)
    plain = run_task("predict", *NEW)
    assert np.mean(read_column(plain, "prediction") == FLOWERS.species[1::2]) > 0.85
    assert list(read_predictions(plain)[0]) == ["index", "label", "prediction"]
    assert (read_metrics(plain)["accuracy"], read_metrics(plain)["n_test"]) == (None, 75)

    other = IRIS.data.iloc[1::2, ::-1].rename(columns=str.upper).assign(note="x", species="")
    other.to_csv("new.csv", sep=";", decimal=",")
    assert read_predictions(run_task("predict", *NEW)) == read_predictions(plain)


def test_evaluate_repeats_test_from_another_directory(run_task, trained, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert read_predictions(run_task("evaluate")) == read_predictions(trained)
    assert read_predictions(run_task("evaluate", "dataset=table")) == read_predictions(trained)
    (tmp_path / "my.csv").rename("new.csv")
    assert read_predictions(run_task("evaluate", *NEW)) == read_predictions(trained)
    with pytest.raises(SystemExit, match=r"my\.csv does not exist"):
        run_task("evaluate")


def test_evaluate_excludes_training_rows_of_new_file(run_task, capsys):
    FLOWERS.to_csv("new.csv", index=False)
    result = read_metrics(run_task("evaluate", *NEW))
    assert result["n_test"] in (89, 90)  # two of Fisher's irises are equal
    assert result["accuracy"] > 0.85
    assert "equal training samples and are left out" in capsys.readouterr().err


def test_yaml_file_selects_new_data(run_task, tmp_path):
    FLOWERS[1:10:2].to_csv("new.csv", index=False)
    (tmp_path / "configs" / "dataset").mkdir(parents=True)
    preset = "_target_: snnexp.datasets.Table\npath: new.csv\n"
    (tmp_path / "configs" / "dataset" / "later.yaml").write_text(preset)
    assert read_metrics(run_task("evaluate", "dataset=later"))["n_test"] == 5


def test_invalid_use_of_saved_model_is_rejected(run_task, cli):
    IRIS.data.iloc[:, 1:].to_csv("new.csv", index=False)
    for arguments, message in [
        (["predict"], "needs samples"),
        (["predict", *NEW], "lacks columns that the model needs: 'sepal length"),
        (["predict", *NEW, "dataset.fold=1"], "dataset.fold has no meaning"),
        (["evaluate", "dataset.fold=1"], "was trained on 15 of these 15"),
        (["evaluate", "network=diehl"], "holds the network 'schmuker'"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run_task(*arguments)
    with pytest.raises(SystemExit, match="needs a saved model"):
        cli("task=predict", *NEW)


@pytest.mark.parametrize("has_column_names", [True, False])
def test_model_saved_from_python_predicts_table(cli, has_column_names):
    X = IRIS.data if has_column_names else IRIS.data.to_numpy()
    model = SchmukerClassifier(backend="numba", min_showings=0).fit(X, FLOWERS.species)
    model.save("model.npz")
    (IRIS.data.iloc[:, ::-1] if has_column_names else IRIS.data).to_csv("new.csv", index=False)
    directory = cli("task=predict", "model=model.npz", *QUICK, *NEW)
    assert read_column(directory, "prediction") == model.predict(X).tolist()


def test_image_names_are_written_as_text(cli, tmp_path):
    rng = np.random.default_rng(0)
    for kind, side in (("=left", 0), ("right", 1)):
        (tmp_path / "train" / kind).mkdir(parents=True)
        (tmp_path / "new").mkdir(exist_ok=True)
        for n in range(10):
            pixels = rng.integers(50, size=(2, 2), dtype=np.uint8)
            pixels[:, side] += 200
            Image.fromarray(pixels).save(tmp_path / "train" / kind / f"{n}.png")
        Image.fromarray(pixels).resize((9, 9)).convert("RGB").save(f"new/{kind}.jpg")
    model = cli(*TRAIN, "dataset=images", "dataset.path=train") / "model.npz"
    directory = cli(
        "task=predict", f"model='{model}'", *QUICK, "dataset=images", "dataset.path=new"
    )
    assert read_column(directory, "sample") == ["'=left.jpg", "right.jpg"]
    assert read_column(directory, "prediction") == ["'=left", "right"]


def test_spike_trains_are_learned_and_predicted(cli):
    rng = np.random.default_rng(0)
    rows = [
        (trial, neuron, time, trial % 2)
        for trial in range(40)
        for neuron in range(4)
        for time in rng.uniform(0, 50, 10) + 50 * ((trial + neuron) % 2)
    ]
    spikes = pd.DataFrame(rows, columns=["trial", "neuron", "time", "label"])
    spikes[spikes.trial < 30].to_csv("old.csv", index=False)
    spikes[spikes.trial >= 30].drop(columns="label").to_csv("new.csv", index=False)
    model = cli(*TRAIN, "dataset=spikes", "dataset.path=old.csv") / "model.npz"
    directory = cli("task=predict", f"model='{model}'", *QUICK, "dataset=spikes", NEW[1])
    assert read_column(directory, "prediction") == ["0", "1"] * 5
