"""The PyNN API of every backend.

The PyNN objects only fill in a `NetworkSpec`. The first `run()` passes it to the backend's engine,
and `reset()` discards the engine, so no state survives a reset.
"""
