"""Which networks run on which peers. `python -m benchmarks.peers.cases CASE PEER` runs one pair."""

import json
import resource
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import accumulate
from typing import Any, NamedTuple

from benchmarks.peers import networks
from benchmarks.peers.description import Network


class Peer(NamedTuple):
    title: str
    maker: str  # a class in this package, imported only in the process that measures it
    options: dict[str, Any]
    n_digits: int  # of Diehl and Cook's training
    ours: bool = False
    caches_code: bool = False  # for all networks, so it is run once before it is timed
    timeout: float = 300.0  # seconds
    runs: int = 1  # more where a run takes milliseconds, which vary by half
    optional_package: str | None = None  # from the `bench` extra, so it may be missing


def _numba(precision: str) -> Peer:
    options = {"module": "snnexp.backends.numba", "precision": precision, "threads": 1}
    title = f"snnexp numba, {precision}"
    return Peer(title, "on_pynn.OnPyNN", options, 1000, ours=True, caches_code=True, runs=3)


def _stock(title: str, timeout: float, **options: Any) -> Peer:
    return Peer(f"stock PyNN on {title}", "on_pynn.OnStockPyNN", options, 1, timeout=timeout)


PEERS = {
    "numba32": _numba("float32"),
    "numba64": _numba("float64"),
    "brian2": Peer("Brian2 standalone, float32", "on_brian2.OnBrian2", {}, 1000, runs=3),
    "annarchy": Peer(
        "ANNarchy, float32", "on_annarchy.OnAnnarchy", {}, 1, runs=3, optional_package="ANNarchy"
    ),
    "nest": Peer("native NEST", "on_nest.OnNest", {}, 4),
    "snnexp.nest": Peer(
        "snnexp nest", "on_pynn.OnOurNest", {"module": "snnexp.backends.nest"}, 4, ours=True
    ),
    "pynn.nest": _stock("NEST", 45.0, module="pyNN.nest", spike_precision="on_grid"),
    "pynn.brian2": _stock("Brian2", 20.0, module="pyNN.brian2"),
}
REFERENCE = "numba64"  # for activity and scaling
_RIVALS = [name for name in PEERS if name != "snnexp.nest"]


def _exclude_annarchy(peers: Iterable[str]) -> list[str]:
    """on_annarchy.py implements neither spike sources nor STDP."""
    return [name for name in peers if name != "annarchy"]


class Case(NamedTuple):
    title: str
    network: Callable[[int], Network]  # given the peer's number of digits
    peers: list[str] = _RIVALS
    easier: str | None = None  # a peer that ran out of time there is not tried here


def _vogels_abbott(name: str, size: int, duration: float, **rest: Any) -> Case:
    def network(_: int) -> Network:
        return networks.vogels_abbott(name == "COBA", size, duration)

    return Case(f"{name}, {size:,} neurons, {duration:,g} ms", network, **rest)


def _brunel(size: int, **rest: Any) -> Case:
    return Case(f"Brunel, {size:,} neurons, 200 ms", lambda _: networks.brunel(size, 200.0), **rest)


def _diehl(size: int, **rest: Any) -> Case:
    title = f"Diehl and Cook, {size:,} neurons, one training digit"
    return Case(title, lambda n_digits: networks.diehl(size, n_digits), **rest)


def _diehl_published(size: int) -> Case:
    title = f"Diehl and Cook with delays and triplets, {size:,} neurons, one training digit"
    peers = ["numba32", "numba64", "brian2"]  # NEST has no synapse model for this rule
    return Case(title, lambda n_digits: networks.diehl(size, n_digits, is_published=True), peers)


COMPARISONS = {
    "diehl-400": _diehl(400, peers=_exclude_annarchy(PEERS)),
    "diehl-1600": _diehl(1600, peers=_exclude_annarchy(PEERS), easier="diehl-400"),
    "diehl-paper-400": _diehl_published(400),
    "diehl-paper-1600": _diehl_published(1600),
    "cuba-4000": _vogels_abbott("CUBA", 4000, 1000.0),
    "cuba-40000": _vogels_abbott("CUBA", 40000, 200.0, easier="cuba-4000"),
    "coba-4000": _vogels_abbott("COBA", 4000, 500.0, easier="cuba-4000"),
    "coba-40000": _vogels_abbott("COBA", 40000, 100.0, easier="cuba-40000"),
    "brunel": _brunel(12500, easier="cuba-40000"),
    "diamond": Case(
        "Diamond, 600 receptors, 20 training samples",
        lambda _: networks.diamond(600, 10, 20),
        peers=_exclude_annarchy(_RIVALS),
        easier="cuba-40000",
    ),
}
SCALING = {f"scaling-{n}": _brunel(n, peers=[REFERENCE]) for n in (5000, 10000, 20000, 40000)}
CASES = COMPARISONS | SCALING


def measure(case: Case, peer: Peer) -> dict:
    """Seconds to build and to simulate a sample, the output's spikes, and memory."""
    module, name = peer.maker.split(".")
    make = getattr(import_module(f"benchmarks.peers.{module}"), name)
    simulator, network = make(**peer.options), case.network(peer.n_digits)
    before = _peak_bytes()
    result = simulator.measure(network)
    lengths = {other.n_digits for other in PEERS.values()}
    totals = enumerate(accumulate(result["spikes"]), start=1)
    return result | {
        "samples": network.n_samples,
        "simulate": result["simulate"] / network.n_samples,
        "spikes": {n: total for n, total in totals if n in lengths},  # in the first n samples
        "cells": network.groups[network.output].size,
        "bytes": _peak_bytes() - before,
    }


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    print("\n" + json.dumps(measure(CASES[sys.argv[1]], PEERS[sys.argv[2]])))
