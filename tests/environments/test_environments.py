from math import asin, atan, cos, log, pi, sin

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from snnexp.environments import Arena, Hand, Road, road
from snnexp.environments.camera import EventPixels, compute_ground_points
from snnexp.environments.hand import compute_joint_positions
from snnexp.environments.track import Track
from snnexp.errors import InputError

MOTIONS = np.linspace(0, [[[30.0] * 3] * 5, [[60.0] * 3] * 5], 21, axis=1)


def build_circle(radius):
    angles = np.linspace(0, 2 * pi, 100, endpoint=False)
    return radius * np.c_[np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize("env", [Arena(), Road(noise=1.0), Hand(MOTIONS, [0, 1], 2, ball=0.03)])
def test_gymnasium_checker_passes_without_warnings(env, recwarn):
    check_env(env, skip_render_check=True)
    assert not [str(warning.message) for warning in recwarn]


@given(st.floats(-1, 0.4), st.floats(0.5, 1))
def test_arena_motion_matches_differential_drive(left, right):
    env = Arena()
    env.reset(options={"pose": (100, 0, 0)})
    for _ in range(50):
        *_, info = env.step([left, right])
    turn = (right - left) / 0.5
    radius = (left + right) / 2 / turn
    assert info["xy"] == pytest.approx([100 + radius * sin(turn), radius * (1 - cos(turn))])


def test_arena_observation_is_subtended_angle():
    def observe(heading):
        return Arena().reset(options={"pose": (-4, 0, heading)})[0]

    half = asin(0.5 / 4) / (pi / 4)
    assert observe(0) == pytest.approx([half, half])
    assert observe(-0.4) == pytest.approx([2 * half, 0])
    assert observe(pi / 4) == pytest.approx([0, half])
    assert observe(pi).tolist() == [0, 0]


def test_arena_episode_ends_at_target():
    env = Arena()
    env.reset(options={"pose": (-1.76, 0, 0)})
    assert [env.step([1, 1])[1:3] for _ in range(51)] == [(0, False)] * 50 + [(1, True)]


def test_ground_points_project_back_to_pixels():
    height, tilt = 1.5, 0.6
    ground = compute_ground_points((6, 8), height, tilt, view=pi / 2)
    depth = ground.real * cos(tilt) + height * sin(tilt)
    rows = 4 * (height * cos(tilt) - ground.real * sin(tilt)) / depth + 2.5
    assert np.array([rows, 3.5 - 4 * ground.imag / depth]) == pytest.approx(np.indices((6, 8)))


@given(st.floats(0.02, 50), st.integers(1, 20))
def test_event_count_depends_only_on_total_contrast(ratio, images):
    pixels = EventPixels(np.ones(1), contrast=0.3)
    on, off = sum(pixels.compute_events(np.array([b])) for b in np.geomspace(1, ratio, images + 1))
    assert (on, off) == (max(log(ratio), 0) // 0.3, max(-log(ratio), 0) // 0.3)


def test_circular_track_matches_closed_form():
    track = Track(build_circle(30))
    assert (track.length, track.min_radius) == pytest.approx((60 * pi, 30), rel=2e-3)
    locations = track.locate(np.array([29, 31.5]) * np.exp(0.2j), np.arange(24))
    assert locations == pytest.approx([6 + 1j, 6 - 1.5j], abs=0.02)


def test_random_tracks_are_distinct_and_respect_min_radius():
    tracks = [Track.generate_random(np.random.default_rng(seed), 15) for seed in range(6)]
    turns = [np.angle(t.tangents[1:] / t.tangents[:-1]) for t in tracks]
    assert len({track.length for track in tracks}) == 6
    assert {round(turn.sum() / (2 * pi)) for turn in turns} == {-1, 1}
    assert all(turn.min() < 0 < turn.max() for turn in turns)
    assert all(15 <= track.min_radius < 17 for track in tracks)


def test_road_motion_matches_bicycle_model():
    env = Road(waypoints=build_circle(20))

    def drive(steering):
        env.reset(seed=0)
        for steps in range(1, 1000):
            *_, ended, _, info = env.step([steering])
            if ended:
                return steps, info

    steps, info = drive(atan(road.WHEELBASE / 20) / road.MAX_STEERING)
    assert (steps, info["is_success"]) == (np.ceil(40 * pi / 0.2), True)
    assert abs(info["offset"]) < 0.005
    steps, info = drive(0)
    assert (steps, info["is_success"]) == (np.ceil((21.2**2 - 20**2) ** 0.5 / 0.2), False)


def test_camera_renders_lines_and_emits_events_only_on_change():
    env = Road(waypoints=build_circle(5000))
    env.reset(seed=0)
    steps = [(env.step([0])[0], env.render_image()) for _ in range(10)]  # a dash and a gap
    events, images = map(np.array, zip(*steps, strict=True))
    paint, blur = (images.max(axis=0) - 0.2) / 0.7, road.PIXEL_WIDTHS
    assert (paint * blur).sum(axis=1) == pytest.approx([2 * road.LINE_WIDTH] * 24, rel=0.02)
    off_the_lines = np.abs(np.abs(road.GROUND.imag) - 2) > (road.LINE_WIDTH + blur) / 2 + 0.02
    assert not paint[off_the_lines].any()
    assert not events.sum(axis=(0, 1))[off_the_lines].any()
    assert events.sum(axis=(0, 2, 3)).min() > 100

    parked = Road(speed=0.0)
    parked.reset(seed=0)
    assert not parked.step([0])[0].any()


def test_camera_noise_has_configured_rate():
    env = Road(speed=0.0, noise=5.0)
    env.reset(seed=0)
    assert sum(env.step([0])[0].mean() for _ in range(50)) == pytest.approx(5, rel=0.03)


@pytest.mark.parametrize(
    ("waypoints", "message"),
    [
        (build_circle(0.001), "Give x and y in metres"),
        (build_circle(1e6), "must be from 50 to 50,000 m"),
        ([[0, 0], [90, 0], [90, 0], [0, 0]], "three different waypoints"),
        ([[0, 0], [50, 0], [100, 0]], "turns back on itself"),
        ([[0, 0], [50, 20], [100, 0], [50, 20]], "turns back on itself"),
        ([[0, 0, 0]] * 4, "rows of two finite numbers"),
        ([[0, 0], [90, 0], [np.nan, 90]], "rows of two finite numbers"),
    ],
)
def test_invalid_tracks_are_rejected(waypoints, message):
    with pytest.raises(InputError, match=message):
        Track(waypoints)


def test_fingertip_position_matches_forward_kinematics():
    a, b, c = 0.09 * np.array([1, 0.7, 0.49]) / 2.19
    tips = compute_joint_positions(np.array([[0, 0, 0], [90, 0, 0], [0, 90, 90], [45, 45, 0]]))[
        :, -1
    ]
    slant = a * (1 + 1j) * sin(pi / 4)
    assert tips == pytest.approx([0.09j, 0.09, b + 1j * (a - c), slant + b + c])


def test_hand_limits_joint_speed_and_rewards_negative_squared_error():
    env = Hand(MOTIONS, [0, 1], 2)
    assert [env.reset(seed=seed)[0]["grasp"] for seed in (1, None, None)] == [1, 0, 1]
    observation, reward, *_ = env.step(np.ones((5, 3)))
    assert observation["angles"] == pytest.approx(np.full((5, 3), 360 * 0.02))
    assert reward == pytest.approx(-((7.2 - 3) ** 2))
    ends = [env.step(posture / 180)[1:3] for posture in MOTIONS[1, 2:]]
    assert ends == [(pytest.approx(0), False)] * 18 + [(pytest.approx(0), True)]
