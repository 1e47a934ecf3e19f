"""The simulators. Each subpackage is a PyNN module: `import snnexp.backends.numba as sim`."""
