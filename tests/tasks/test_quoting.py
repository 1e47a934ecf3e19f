import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from snnexp.tasks.cli.quoting import quote_text_value


def parse_argument(argument, is_sweep=False):
    return OverridesParser.create().parse_override(quote_text_value(argument, is_sweep))


@pytest.mark.parametrize(
    "key", ["network.path", "dataset.path", "dataset.label_path", "model", "hydra.run.dir"]
)
@pytest.mark.parametrize(
    "path",
    ["données/été.csv", "my data (1).csv", "Bob's [new] a=b.py", "a, b.csv", '実験 "1"', "x(1)"],
)
def test_path_is_passed_unchanged(key, path):
    assert parse_argument(f"{key}={path}").value() == path


def test_sweep_splits_at_commas_unless_the_path_exists(tmp_path):
    assert parse_argument("dataset.path=é.csv,b (1).csv", True).value().list[1].text == "b (1).csv"
    (path := tmp_path / "a,b.csv").touch()
    assert parse_argument(f"dataset.path={path}", True).value() == str(path)


def test_non_ascii_value_of_any_key_is_text():
    assert parse_argument("dataset.label=catégorie").value() == "catégorie"


@pytest.mark.parametrize(
    "argument", ["model=null", "dataset.path='é'", "network.args=[a,1]", "seed=1,(", "-m"]
)
def test_other_arguments_are_unchanged(argument):
    assert quote_text_value(argument, False) == argument
