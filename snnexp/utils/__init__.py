"""Helpers that depend on no network, data set or backend."""
