"""Peers on the GPU."""
