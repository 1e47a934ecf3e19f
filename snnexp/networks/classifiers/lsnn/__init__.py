"""network=lsnn: adaptive thresholds, trained by backpropagation through time."""
