"""The centre line of a closed lane."""

from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from snnexp.errors import InputError

SPACING = 0.5  # m, the maximum distance between track points
MIN_LENGTH, MAX_LENGTH = 50.0, 50_000.0  # m


class Track:
    """A periodic cubic spline through `waypoints` (n_points, 2), sampled at equal distances."""

    def __init__(self, waypoints: np.ndarray) -> None:
        corners = _close_waypoints(waypoints)
        along = np.r_[0, np.abs(np.diff(corners)).cumsum()]
        if not MIN_LENGTH <= along[-1] <= MAX_LENGTH:
            raise InputError(
                f"The track is {along[-1]:,.4g} m long, but must be from {MIN_LENGTH:g} to "
                f"{MAX_LENGTH:,g} m. Give x and y in metres."
            )
        spline = CubicSpline(along, corners, bc_type="periodic")
        fine = np.linspace(0, along[-1], int(10 * along[-1] / SPACING))
        pieces = np.abs(np.diff(spline(fine)))
        if pieces.min() < 0.02 * fine[1]:  # the tangent is undefined at a cusp
            position = spline(fine[pieces.argmin()])
            raise InputError(
                f"The track turns back on itself at x={position.real:.0f}, y={position.imag:.0f}. "
                "It must be a loop: the last waypoint is joined to the first."
            )
        lengths = np.r_[0, pieces.cumsum()]
        self.length = float(lengths[-1])
        count = int(np.ceil(self.length / SPACING))
        self.spacing = self.length / count
        even = np.interp(self.spacing * np.arange(count), lengths, fine)
        velocity = spline(even, 1)
        self.points, self.tangents = spline(even), velocity / np.abs(velocity)
        turns = np.angle(np.roll(self.tangents, -1) / self.tangents)
        self.min_radius = float(self.spacing / np.abs(turns).max())  # m

    @classmethod
    def generate_random(cls, rng: np.random.Generator, tightest: float) -> Self:
        """Return a randomly perturbed circle of radius 60 m with bend radii of at least
        `tightest`."""
        angles, waves = np.linspace(0, 2 * np.pi, 60, endpoint=False), np.arange(2, 7)[:, None]
        depths, phases = rng.uniform(0.3, 1, (5, 1)) / waves, rng.uniform(0, 2 * np.pi, (5, 1))
        perturbation = (depths * np.cos(waves * angles + phases)).sum(axis=0)
        directions = np.exp(1j * rng.choice([-1, 1]) * angles)
        for scale in 0.95 ** np.arange(10, 150):
            points = 60 * np.exp(scale * perturbation) * directions
            if (track := cls(np.c_[points.real, points.imag])).min_radius >= tightest:
                return track
        raise InputError(f"Random tracks have bends tighter than {tightest:g} m.")

    def locate(self, points: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return each point's distance along the track (real) and to its left (imaginary).

        Only the track points in `indices` are searched. Indices wrap around after one lap.
        """
        origin = self.points[indices[0] % len(self.points)]
        segment = self.points.take(indices, mode="wrap") - origin
        points = points - origin
        # Minimize |p - s|^2 with a matrix product.
        overlap = points.view(float).reshape(-1, 2) @ np.array([segment.real, segment.imag])
        nearest = (overlap - np.abs(segment) ** 2 / 2).argmax(axis=1)
        tangents = self.tangents.take(indices, mode="wrap").conj()
        return (points - segment[nearest]) * tangents[nearest] + self.spacing * indices[nearest]


def _close_waypoints(waypoints: np.ndarray) -> np.ndarray:
    """Return complex waypoints without duplicates, with the first repeated at the end."""
    waypoints = np.asarray(waypoints, float)
    if waypoints.ndim != 2 or waypoints.shape[1] != 2 or not np.isfinite(waypoints).all():
        raise InputError("A track must be rows of two finite numbers, x and y.")
    points = waypoints @ np.array([1, 1j])
    points = points[np.abs(points - np.roll(points, -1)) > 1e-6]
    if len(points) < 3:
        raise InputError(f"A track needs three different waypoints or more, not {len(points)}.")
    return np.r_[points, points[0]]
