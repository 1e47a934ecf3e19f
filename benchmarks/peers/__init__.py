"""The Numba backend beside other simulators. Run `python -m benchmarks.peers`."""
