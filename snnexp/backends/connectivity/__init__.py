"""Connectors evaluated as arrays."""
