"""Matplotlib figures of arrays."""
