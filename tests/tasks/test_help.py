from pathlib import Path

import pytest

from snnexp.tasks.config import GROUPS
from snnexp.tasks.validation import TopLevelSettings


def test_every_setting_of_every_builtin_choice_has_description():
    classes = [TopLevelSettings, *(c for base in GROUPS.values() for c in base.choices.values())]
    missing = [
        f"{cls.__name__}.{key}"
        for cls in classes
        if cls.__module__.startswith("snnexp.")
        for key, description in cls.get_setting_descriptions().items()
        if not description
    ]
    assert missing == []


def test_help_shows_values_as_text(cli, capsys):
    Path("configs/experiment").mkdir(parents=True)
    Path("configs/experiment/mine.yaml").write_text("model: $HOME/model.npz\nworkers: ${seed}")
    with pytest.raises(SystemExit, match="0"):
        cli("--help", "experiment=mine")
    output = capsys.readouterr().out
    assert 'model: "$HOME/model.npz"\n      Path of a saved model' in output
    assert 'workers: "${seed}"' in output
