"""Code generation on Brian2."""

import sys

import pytest

from snnexp.errors import InputError
from tests.support.plastic_projection import build_plastic_projection


def test_code_is_generated_once_and_independent_of_size(load, monkeypatch):
    sim = load("brian2")
    device = sys.modules["brian2"].get_device()
    generate, codes = device.code_object, []

    def record_code(*args, **kwargs):
        generated = generate(*args, **kwargs)
        codes[-1].append(generated.code.run)
        return generated

    monkeypatch.setattr(device, "code_object", record_code)
    for size in (3, 50):
        codes.append([])
        sim.setup()
        projection = build_plastic_projection(sim, size, size)
        sim.run(1)
    assert codes[0] == codes[1] != []
    codes.append([])
    projection.post.set(v_thresh=-55.0, tau_m=10.0)
    projection.set(weight=0.1)
    sim.run(1)
    assert not codes[-1]


def test_unknown_target_is_rejected(load):
    sim = load("brian2")
    sim.setup(target="cyton")
    with pytest.raises(InputError, match="Did you mean 'cython'"):
        sim.run(1)
