"""Concrete classifiers: each module has one network's connectivity and training protocol."""
