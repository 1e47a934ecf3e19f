"""Every kernel function compiles for sm_90, which needs neither a GPU nor a driver."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from snnexp.backends.cuda.compiler import cache
from snnexp.backends.cuda.kernels import cells, synapses
from snnexp.backends.cuda.kernels.loop import Variant
from snnexp.errors import UnsupportedError

OPTIONS = cache.Options(architecture=90, max_block_size=1024, shared_word_count=1024)
SOURCE_KINDS = cells.replay_spike, cells.draw_poisson_spikes, cells.check_site
SYNAPSE_KINDS = tuple(
    function
    for name, function in vars(synapses).items()
    if name.startswith("deliver_") and function is not synapses.deliver_by_thread
)


def build_neuron_kinds():
    """Return the kinds of all standard cell types, from an engine in the simulator."""
    import snnexp.backends.cuda as sim

    sim.setup()
    for name in set(sim.list_standard_models()) - {"PointNeuron"}:
        sim.Population(1, getattr(sim, name)())
    sim.Population(1, sim.PointNeuron(sim.LIF(), a=sim.CurrExpPostSynapticResponse()))
    sim.Population(1, sim.PointNeuron(sim.AdExp(), a=sim.CondAlphaPostSynapticResponse()))
    sim.run(0.1)
    handles = sim.simulator.state.engine.population_handles
    return {cells.spec.model: cells.kind for cells in handles if cells.spec.receptor_types}


def misspell(s, p, excitation, inhibition):
    return s.voltage > 0


def compile_all_kinds():
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    kinds = build_neuron_kinds()
    del os.environ["NUMBA_ENABLE_CUDASIM"]
    unique_kinds = {kind.step: kind for kind in kinds.values()}.values()
    print(cache.get_ptx(Variant("float32", (*unique_kinds, *SOURCE_KINDS), SYNAPSE_KINDS), OPTIONS))
    variant = Variant("float64", (kinds["EIF_cond_exp_isfa_ista"],), SYNAPSE_KINDS[:1])
    print(cache.get_ptx(variant, OPTIONS._replace(shared_word_count=0)))
    try:
        cache.get_ptx(
            variant._replace(cell_kinds=(variant[1][0]._replace(step=misspell),)), OPTIONS
        )
    except UnsupportedError as error:
        print(error)


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="numba-cuda is not installed")
def test_all_kinds_compile_for_sm_90(tmp_path):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "XDG_CACHE_HOME": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr[-3000:]
    assert process.stdout.count(".target sm_90") == process.stdout.count(".entry ") == 2
    assert not re.search(r"^\.extern", process.stdout, re.M)  # the driver links nothing
    assert "cuda cannot compile misspell: Unknown attribute 'voltage'" in process.stdout
    assert len(list(tmp_path.glob("*/*.ptx"))) == 2


def test_cache_distinguishes_variants_and_excludes_user_code(tmp_path, monkeypatch):
    compiled = []

    class Compiler:
        def compile_ptx(*arguments):
            compiled.append(arguments)
            return f"PTX {len(compiled)}"

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "import_module", lambda name: Compiler)
    variants = [Variant("float32", SOURCE_KINDS, (kind,)) for kind in SYNAPSE_KINDS]
    variants.append(variants[0]._replace(precision="float64"))
    first, second = ([cache.get_ptx(variant, OPTIONS) for variant in variants] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(compiled) == len(variants)
    custom = Variant("float32", (build_neuron_kinds,), ())
    assert cache.get_ptx(custom, OPTIONS) != cache.get_ptx(custom, OPTIONS)


if __name__ == "__main__":
    compile_all_kinds()
