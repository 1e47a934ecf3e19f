"""Translates the kernels, and the CPU backend's arithmetic that they call, to PTX."""
