"""Runs PyNN's own system scenarios and examples on each backend: `make test-pynn`."""
