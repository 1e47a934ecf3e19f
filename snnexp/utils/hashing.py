"""Content hashes of arrays, files and plain data."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np


def compute_hash(*items: Any) -> str:
    """Return 24 hex digits for arrays, files, bytes, JSON data and tuples of these."""
    digest = hashlib.sha256()
    for item in items:
        if isinstance(item, tuple):
            digest.update(compute_hash(*item).encode())
        elif isinstance(item, Path):
            with item.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        elif isinstance(item, bytes):
            digest.update(hashlib.sha256(item).digest())
        elif isinstance(item, np.ndarray):
            values = item.astype(str) if item.dtype == object else item
            digest.update(f"{values.dtype}{values.shape}".encode())
            digest.update(np.ascontiguousarray(values).data)
        else:
            digest.update(json.dumps([item], sort_keys=True, default=str).encode())
    return digest.hexdigest()[:24]
