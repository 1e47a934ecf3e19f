import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

from snnexp.errors import InputError
from snnexp.networks import Braitenberg, ClosedLoop, LaneFollower
from snnexp.networks.system import Result


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


class StepEnvironment(gymnasium.Env):
    """Observes 100 for 20 steps and 0 afterwards. The reward equals the action."""

    observation_space, action_space = Dict(rate=Box(0, 100, (1,))), Box(0, 1000, (1,))

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return {"rate": np.array([100.0])}, {}

    def step(self, action):
        self.count += 1
        return {"rate": np.array([100.0 * (self.count < 20)])}, action[0], False, False, {}


class Relay(ClosedLoop, abstract=True):
    """Emits one output spike one time step after each input spike."""

    name, label = "relay", "output"

    def environment(self, data):
        self.actions = []
        return StepEnvironment()

    def build(self, sim):
        source = sim.Population(1, sim.SpikeSourceArray(), label="input")
        cell = sim.Population(1, sim.IF_curr_delta(tau_refrac=0.0), label=self.label)
        sim.Projection(source, cell, sim.OneToOneConnector(), sim.StaticSynapse(weight=50.0))
        return [source, cell]

    def sense(self, observation):
        return observation["rate"]

    def act(self, rates):
        self.actions.append(rates[0])
        return rates


@pytest.mark.parametrize("backend", ["numba", "nest", "brian2"])
def test_actions_are_leaky_integral_of_all_output_spikes(backend):
    loop = Relay(backend=backend, encoder="regular", episodes=2, time_limit=600.0)
    result = loop.run()
    sent, fired = (result.layers[label].spikes.times for label in ("input", "output"))
    assert np.histogram(sent, 0.5 + 20 * np.arange(31))[0].tolist() == [2] * 20 + [0] * 10
    assert fired == pytest.approx(sent + 1)
    ages = 20 * np.arange(1, 31)[:, None] - fired
    rates = (np.exp(-ages / 50) * (ages >= 0)).sum(axis=1) * 1000 / 50
    assert loop.actions[:30] == pytest.approx(rates)
    assert result.arrays["rewards"] == pytest.approx([rates.sum()] * 2, rel=0.05)
    assert (result.arrays["steps"].tolist(), result.duration) == ([30, 30], 600)


def build_poisson_input(sim):
    cells = {"input": sim.SpikeSourcePoisson(), "output": sim.IF_curr_exp()}
    return [sim.Population(1, cell, label=label) for label, cell in cells.items()]


@pytest.mark.parametrize(
    ("member", "value", "message"),
    [
        ("label", "motors", r"labelled 'input' and 'output', but its labels are .*motors"),
        ("sense", lambda _: [1, 2], "each of the 1 input neurons"),
        ("sense", lambda _: [np.nan], "a finite rate"),
        ("sense", lambda _: [-1], "of 0 or more"),
        ("build", lambda _: None, "must return populations"),
        ("build", build_poisson_input, "must be a SpikeSourceArray"),
        (
            "build",
            lambda sim: [*build_poisson_input(sim), build_poisson_input(sim)[1][:1]],
            "not slices",
        ),
        ("act", lambda _: [1, 2], r"an action in Box\(.*\(1,\).*not \[1, 2\]"),
        ("place", lambda *_: [1, 2, 3], r"place\(\) must return x and y"),
    ],
)
def test_subclass_errors_are_reported(member, value, message):
    loop = Relay(backend="numba", time_limit=20.0)
    setattr(loop, member, value)
    with pytest.raises(InputError, match=message):
        loop.run()


def test_numpy_metrics_are_json_serializable():
    loop = Relay(backend="numba", episodes=1, time_limit=20.0)
    loop.findings = lambda *_: Result("", {"reward": np.float32(0.5), "steps": np.arange(2)})
    assert json.dumps(loop.run().metrics).startswith('{"reward": 0.5, "steps": [0, 1], ')


def test_unbounded_episode_requires_time_limit(monkeypatch):
    monkeypatch.setattr("snnexp.networks.robots.loop.MAX_EPISODE_STEPS", 5)
    with pytest.raises(InputError, match=r"Set network\.time_limit"):
        Relay(backend="numba").run()
    assert Relay(backend="numba", episodes=1, time_limit=200.0).run().arrays["steps"] == 10


@pytest.mark.parametrize(
    ("observation", "place"),
    [
        (np.array([[1.0, 2.0], [3.0, 4.0]]), [1, 2]),
        ({"position": np.array([1.0]), "speed": np.array([2.0])}, [1, 2]),
        ((1, {"mission": "go", "state": np.array([2.0, 3.0])}), [1, 2]),
        (7, [7, 7]),
    ],
)
def test_default_position_is_first_two_observed_values(observation, place):
    assert Relay().place(observation, {}).tolist() == place


def test_in_place_modification_does_not_affect_records():
    class Reusing(StepEnvironment):
        xy = np.zeros(2)

        def step(self, action):
            self.xy[:] = self.count
            return *super().step(action)[:4], {"xy": self.xy}

    loop = Relay(backend="numba", episodes=1, time_limit=100.0)
    reward = loop.run().metrics["reward"]
    loop.environment = lambda _: Reusing()
    loop.act = lambda rates: np.multiply(rates, 2, out=rates)
    result = loop.run()
    assert result.arrays["paths"][1:, 0].tolist() == [0, 1, 2, 3, 4]
    assert result.metrics["reward"] == pytest.approx(2 * reward) != 0


def test_braitenberg_succeeds_only_with_input():
    assert Braitenberg(backend="numba", episodes=20, seed=7).run().metrics["success"] >= 0.95
    blind = Braitenberg(backend="numba", episodes=2, blind=True, time_limit=15_000.0).run()
    assert (blind.metrics["success"], blind.metrics["median_seconds"]) == (0, None)


def test_braitenberg_turns_left_until_target_is_visible():
    class FacingAway(Braitenberg, abstract=True):
        def environment(self, data):
            env = super().environment(data)
            reset = env.reset
            env.reset = lambda seed: reset(options={"pose": (4, 0, 0)})
            return env

    result = FacingAway(backend="numba", episodes=1).run()
    eyes, bias, wheels = (layer.spikes for layer in result.layers.values())
    assert sum(layer.size for layer in result.layers.values()) == 8
    detection_time = eyes.times[eyes.ids < 4][0]
    assert eyes.ids[eyes.ids < 4][0] in (0, 2)
    assert set(wheels.before(detection_time).ids) == {1}
    assert 0.9 < np.mean(bias.times < detection_time + 100) <= 1
    searching = result.arrays["paths"][: int(detection_time / 20)]
    assert np.hypot(*(searching - [4, 0.25]).T) == pytest.approx(0.25)  # around the left wheel
    assert result.metrics["success"] == 1


def test_lane_follower_completes_lap_only_with_input():
    result = LaneFollower(backend="numba", episodes=1, seed=7).run()
    path = result.arrays["paths"]
    assert result.metrics["success"] == 1
    assert np.hypot(*(path[-1] - path[0])) < 1 < np.hypot(*np.diff(path.T)).sum() / 377
    assert LaneFollower(backend="numba", seed=7, blind=True).run().metrics["laps"] < 0.2


def test_problems_name_a_setting():
    assert "network.time_limit" in Braitenberg(backend="numba", time_limit=40.0).run().problems[0]
    assert "network.gain" in LaneFollower(backend="numba", gain=0.1).run().problems[0]


@pytest.mark.parametrize("network", ["braitenberg", "lane"])
@pytest.mark.needs_nest
def test_backends_produce_identical_spikes(cli, network):
    short = ("network.episodes=1", "network.time_limit=1000", "backend=numba", "report=false")
    directory = cli(f"network={network}", "task=compare", "backend.precision=float64", *short)
    assert [pair["spikes"] for pair in read_metrics(directory)["between_backends"]] == [1, 1, 1]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("network=lane backend=spinnaker", "spinnaker cannot run closed_loop. Use backend=nest"),
        ("network=grasp backend=spinnaker backend.virtual=true", "cannot run closed_loop"),
        ("network=braitenberg network.interval=2.5", "whole number of time steps"),
        ("network=braitenberg encoder=synchrony", "requires a rate code"),
        ("network=braitenberg dataset=iris", "reads no data set"),
        ("network=lane dataset=mnist5k", "takes a track as dataset=table"),
        ("network=grasp dataset=iris", r"shape \(demonstration, frame, joint\)"),
    ],
)
def test_invalid_overrides_are_rejected(cli, overrides, message):
    with pytest.raises(SystemExit, match=message):
        cli(*overrides.split())


def test_importing_networks_does_not_import_gymnasium():
    code = "import sys, snnexp.networks; sys.exit('gymnasium' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_lane_with_user_track_claims_no_held_out_split(cli, tmp_path):
    (tmp_path / "track.csv").write_text("x,y\n0,0\n90,0\n90,90\n0,90\n")
    track = "dataset=table", f"dataset.path={tmp_path / 'track.csv'}", "dataset.validate=true"
    short = "network.episodes=1", "network.time_limit=40", "backend=numba", "report=false"
    assert read_metrics(cli("network=lane", *track, *short))["scored_on"] is None
