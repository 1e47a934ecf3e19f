"""Processor time, which Brian2's standalone program reports too."""

import resource
from time import process_time


def cpu_seconds() -> float:
    """Of this process and its finished children, such as a compiler."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return process_time() + children.ru_utime + children.ru_stime
