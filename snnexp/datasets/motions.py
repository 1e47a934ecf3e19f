"""Demonstrations of hand motions, of shape (demonstrations, frames, joints) in degrees."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt
from scipy.interpolate import make_interp_spline

from snnexp.datasets.base import Dataset
from snnexp.datasets.limits import validate_array_size
from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.samples import Samples, Schema
from snnexp.datasets.table import Table
from snnexp.errors import InputError
from snnexp.utils.rng import build_rng

FRAMES = 101
OPEN_ANGLE = 5.0  # degrees in every joint
# Synthetic, not measured: the three final angles in degrees of the thumb and of each finger.
POSTURES = {
    "cylinder": [[40, 40, 30], [60, 75, 45], [65, 80, 50], [65, 80, 50], [60, 75, 45]],
    "sphere": [[30, 25, 25], [35, 45, 30], [30, 45, 30], [35, 50, 30], [45, 50, 35]],
    "pinch": [[45, 35, 30], [50, 50, 25], [15, 15, 10], [10, 10, 10], [5, 10, 5]],
    "point": [[45, 50, 45], [5, 5, 5], [80, 95, 60], [80, 95, 60], [80, 90, 60]],
}


class Grasps(Dataset, name="grasps"):
    """Synthetic grasps: minimum-jerk motions from the open hand to a posture, the thumb last.

    The final angles and each finger's start and stop time vary between demonstrations.
    """

    per_grasp: PositiveInt = 15
    """Number of demonstrations of each posture."""
    scatter: Annotated[float, Field(ge=0, le=360)] = 4.0
    """Standard deviation of a final angle, in degrees."""

    def read(self) -> Samples:
        sample_count = len(POSTURES) * self.per_grasp
        validate_array_size("The data", sample_count, 15 * FRAMES, 8, "Lower dataset.per_grasp.")
        names, rng = np.repeat(list(POSTURES), self.per_grasp), build_rng(self.split_seed, "grasps")
        final_angles = rng.normal([POSTURES[name] for name in names], self.scatter)[:, None]
        mean_times = np.array([[0.25, 0.1, 0.1, 0.1, 0.1], [0.9, 0.75, 0.75, 0.75, 0.75]])
        start, stop = rng.normal(mean_times[:, None, None], 0.03, (2, len(names), 1, 5))
        time = ((np.linspace(0, 1, FRAMES)[:, None] - start) / (stop - start)).clip(0, 1)
        progress = (10 * time**3 - 15 * time**4 + 6 * time**5)[..., None]
        return Samples(
            (OPEN_ANGLE + progress * (final_angles - OPEN_ANGLE)).reshape(len(names), FRAMES, -1),
            names,
        )


class Motions(Table, name="motions"):
    """A table with one row per frame, in time order, and one column per joint angle in degrees.

    Rows with equal `label` and `group_by` form one demonstration, resampled to 101 frames.
    """

    def read_for(self, schema: Schema, labelled: bool) -> Samples:
        if self.group_by is None:
            raise InputError("Set dataset.group_by to the column that identifies demonstrations.")
        columns, labels, is_test, groups, _, indices = super().read_for({}, labelled=True)
        if not columns.by_name:
            raise InputError(f"{self.path} has no column left for a joint's angle.")
        logger.warning(f"The joints, in order: {format_values(columns.by_name, 40)}.")
        advice = "Every angle must be a number; dataset.ignore leaves a column out."
        angles = np.transpose([column.get_numbers(advice) for column in columns.by_name.values()])
        demonstrations: dict[tuple[str, str], list[int]] = {}
        for row, key in enumerate(zip(labels, np.asarray(groups), strict=True)):
            demonstrations.setdefault(key, []).append(row)
        for (label, group), rows in demonstrations.items():
            if len(rows) < 2 or rows[-1] - rows[0] >= len(rows):
                problem = "only one row" if len(rows) < 2 else "non-contiguous rows"
                raise InputError(f"Demonstration '{group}' of '{label}' has {problem}.")
        validate_array_size(
            self.path, len(demonstrations), FRAMES * angles.shape[1], 8, "Use a subset."
        )
        first_rows = [rows[0] for rows in demonstrations.values()]
        X = np.array([resample_motion(angles[rows], FRAMES) for rows in demonstrations.values()])
        is_test = None if is_test is None else is_test[first_rows]
        return Samples(X, labels[first_rows], is_test, indices=np.asarray(indices)[first_rows])

    def fit_schema(self, X: object, train: np.ndarray) -> Schema:
        return {}

    def prepare(self, X: object, schema: Schema) -> np.ndarray:
        return np.asarray(X)


def resample_motion(motion: np.ndarray, count: int, axis: int = 0) -> np.ndarray:
    """Return `motion` linearly interpolated to `count` evenly spaced frames along `axis`."""
    times = np.linspace(0, 1, motion.shape[axis])
    return make_interp_spline(times, motion, k=1, axis=axis)(np.linspace(0, 1, count))
