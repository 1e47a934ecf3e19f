import pytest
from hydra import compose, initialize_config_module

from snnexp.tasks.config import CONFIG_MODULE
from snnexp.tasks.error_messages import format_error, is_user_error


def test_value_error_outside_hydra_is_bug_with_location():
    with pytest.raises(ValueError, match="line") as raised:
        raise ValueError("first line\nsecond line")
    assert not is_user_error(raised.value)
    assert format_error(raised.value).startswith(f"ValueError: first line second line ({__file__},")


def test_value_error_inside_hydra_is_user_error():
    with (
        initialize_config_module(CONFIG_MODULE, version_base=None),
        pytest.raises(ValueError, match="must be a string") as raised,
    ):
        compose("config", ["network=null"])
    assert is_user_error(raised.value)
