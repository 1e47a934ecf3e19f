"""Concrete non-classifier networks."""
