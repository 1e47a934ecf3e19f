"""Hashes that recognise a training sample after its values were rounded.

A sample is scaled, projected to at most `MAX_AXES` axes and quantised; only a salted hash of its
grid cell is stored. A query tries every cell within the tolerance, so that a value which rounding
moved across a cell boundary still matches.
"""

import hashlib
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from snnexp.datasets.duplicates import find_first_copies

HASH_DTYPE = np.dtype("S6")
MAX_AXES = 8
CELL_BITS = 32  # log2 of the number of cells per unit volume, which an enumeration must try
MIN_CELL_WIDTH, LOW_DIMENSION_CELL_WIDTH = 1e-6, 1e-4  # in units of a feature's scale
TOLERANCE = 0.25  # in cell widths
MAX_CHECKSUM_ERROR = 0.1  # in standard deviations; independent samples give about 1.4
BATCH_VALUES, CALIBRATION_SAMPLES = 2**20, 1000


def encode_array(values: np.ndarray) -> str:
    """Return the compressed bytes of `values` in Base64."""
    return b64encode(zlib.compress(values.tobytes())).decode()


def decode_array(text: str, dtype: np.dtype | str) -> np.ndarray:
    """Return the flat array that `encode_array` encoded."""
    return np.frombuffer(zlib.decompress(b64decode(text)), dtype)


def compute_hashes(values: Iterable[bytes], salt: str) -> np.ndarray:
    """Return a salted 6-byte hash of each value."""
    prefix = salt.encode()
    return np.fromiter((hashlib.sha256(prefix + value).digest() for value in values), HASH_DTYPE)


def hash_samples(X: np.ndarray, rows: np.ndarray, salt: str) -> dict[str, Any]:
    """Return a JSON record of `X[rows]` for `match_samples`."""
    exponents = _fit_scale_exponents(X, rows)
    points = _project_samples(X, rows, exponents)
    cell_width = _fit_cell_width(points)
    hashes = _hash_cells(np.rint(points / cell_width), salt)
    return {
        "scale_exponents": encode_array(exponents),
        "cell_width": cell_width,
        "hashes": encode_array(np.unique(hashes)),
        "row_count": len(X),
        "checksums": _compute_checksums(points, rows).round(2).tolist(),
    }


def match_samples(record: dict[str, Any], X: np.ndarray, rows: np.ndarray, salt: str) -> np.ndarray:
    """Return whether each of `X[rows]` equals a recorded sample, up to rounding."""
    exponents = decode_array(record["scale_exponents"], "<i2")
    points = _project_samples(X, rows, exponents) / record["cell_width"]
    hashes = decode_array(record["hashes"], HASH_DTYPE)
    is_match = np.zeros(len(rows), bool)
    for batch in np.array_split(np.arange(len(rows)), len(rows) // 4096 + 1):
        cells, sources = _list_nearby_cells(points[batch])
        queries = _hash_cells(cells, salt)
        is_found = hashes[np.searchsorted(hashes, queries) % len(hashes)] == queries
        is_match[batch[sources[is_found]]] = True
    return is_match


def is_rounded_copy(record: dict[str, Any], X: np.ndarray, rows: np.ndarray) -> bool:
    """Return whether `X[rows]` are the recorded samples at their original indices.

    This tolerates much coarser rounding than `match_samples`, but no reordering.
    """
    if len(X) != record["row_count"]:
        return False
    points = _project_samples(X, rows, decode_array(record["scale_exponents"], "<i2"))
    errors = _compute_checksums(points, rows) - record["checksums"]
    return bool(np.sqrt(np.mean(errors**2)) < MAX_CHECKSUM_ERROR)


def _compute_checksums(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return eight sums over all samples with pseudo-random signs, each of variance 1."""
    values = points.sum(axis=1)
    values = (values - values.mean()) / (values.std() or 1)
    noise = np.frombuffer(hashlib.shake_128(b"signs").digest(rows.max() + 1), np.uint8)
    signs = 2 * np.unpackbits(noise[rows, None], axis=1).astype(np.int8) - 1
    return values @ signs / np.sqrt(len(rows))


def _fit_scale_exponents(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return each feature's spread as a power of two. The median keeps outliers from setting it."""
    sample_count = np.clip(BATCH_VALUES // X[0].size, 2, CALIBRATION_SAMPLES)
    values = X[rows[:sample_count]].reshape(-1, X[0].size).astype(np.float64)
    centre = np.median(values, axis=0)
    deviations = np.abs(values - centre)
    candidates = [np.median(deviations, axis=0), deviations.max(axis=0), np.abs(centre)]
    scales = np.select([scale > 0 for scale in candidates], candidates, 1.0)
    return np.frexp(scales)[1].clip(-1000, 1000).astype("<i2")


def _project_samples(X: np.ndarray, rows: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    feature_count = len(exponents)
    if feature_count <= MAX_AXES:
        directions: np.ndarray = np.eye(feature_count)
    else:  # unlike NumPy's generators, SHAKE gives the same stream in every version
        noise = hashlib.shake_128(b"directions").digest(feature_count * MAX_AXES)
        directions = np.frombuffer(noise, np.int8).reshape(-1, MAX_AXES) + 0.5
        directions /= np.linalg.norm(directions, axis=0)
    weights = np.ldexp(directions, -exponents[:, None])
    batches = np.array_split(rows, len(rows) * feature_count // BATCH_VALUES + 1)
    return np.concatenate([X[batch].reshape(-1, feature_count) @ weights for batch in batches])


def _fit_cell_width(points: np.ndarray) -> float:
    """Return a width below the distance between distinct samples, so that few new ones match."""
    max_width = max(2 ** (-CELL_BITS / points.shape[1]), LOW_DIMENSION_CELL_WIDTH)
    points = points[np.unique(find_first_copies(np.rint(points / MIN_CELL_WIDTH)))]
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    distances, _ = tree.query(
        points[:CALIBRATION_SAMPLES], k=[2], p=np.inf, distance_upper_bound=4 * max_width
    )
    min_distance = np.quantile(distances, 0.002, method="lower")
    return float(np.clip(min_distance / 4, MIN_CELL_WIDTH, max_width))


def _list_nearby_cells(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells within `TOLERANCE` of `points`, and for each the index of its point."""
    cells, upper = np.rint(points - TOLERANCE), np.rint(points + TOLERANCE)
    sources = np.arange(len(points))
    for axis in range(points.shape[1]):
        is_near_boundary = cells[:, axis] != upper[sources, axis]
        neighbours = cells[is_near_boundary]
        neighbours[:, axis] += 1
        cells, sources = np.r_[cells, neighbours], np.r_[sources, sources[is_near_boundary]]
    return cells, sources


def _hash_cells(cells: np.ndarray, salt: str) -> np.ndarray:
    return compute_hashes(map(np.ndarray.tobytes, (cells + 0.0).astype("<f8")), salt)
