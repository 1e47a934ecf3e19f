"""network=nir: a graph that was trained elsewhere, compiled to PyNN."""
