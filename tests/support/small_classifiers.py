"""Each trainable classifier at the smallest size that still learns a table of a few columns."""

from snnexp.networks import SpikingClassifier

RECEPTORS = {"n_receptors": 12, "min_showings": 0, "metric": "euclidean", "standardize": True}
SPIKE_TIMES = {"timestep": 0.5, "min_showings": 0, "n_hidden": 8}
SMALL_SETTINGS = {
    "association": RECEPTORS,
    "diamond": RECEPTORS | {"n_noise": 0, "receptor_cluster": 0},
    "diehl": {
        "n_neurons": 12,
        "duration": 60.0,
        "timestep": 1.0,
        "encoder": "population",
        "tabular": False,
    },
    "schmuker": RECEPTORS | {"rest": 10.0},
    "lsm": {"grid": [3, 3, 3], "duration": 30.0, "rest": 10.0, "moments": 2, "ridge": 0.1},
    "lsnn": {
        "n_neurons": 16,
        "duration": 30.0,
        "epochs": 6,
        "learning_rate": 0.03,
        "min_showings": 0,
        "draws": 1,
    },
    "scnn": {
        "layers": "dense8",
        "epochs": 3,
        "learning_rate": 0.05,
        "n_calibration": 20,
        "baseline": False,
        "shift": 0.0,
        "rotation": 0.0,
        "zoom": 0.0,
    },
    "spikeprop": SPIKE_TIMES | {"epochs": 5},
    "evolution": SPIKE_TIMES | {"epochs": 100, "offspring": 24, "parents": 6, "n_hidden": 6},
}


def build_small_classifier(name, **settings):
    settings = {"backend": "numba", "workers": 1, **SMALL_SETTINGS[name], **settings}
    return SpikingClassifier.from_config({"name": name, "settings": settings})
