"""Rejects an allocation that cannot fit, before the operating system kills the process."""

import psutil

from snnexp.errors import InputError


def validate_memory(description: str, n_bytes: float) -> None:
    """Raise InputError if `n_bytes` exceeds the available memory."""
    free = psutil.virtual_memory().available
    if n_bytes > free:
        raise InputError(
            f"{description} would need about {n_bytes / 1e9:,.1f} GB of memory, "
            f"but only {free / 1e9:,.1f} GB is free. Use a smaller network."
        )
