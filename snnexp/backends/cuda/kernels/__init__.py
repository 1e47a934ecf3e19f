"""The code that runs on the GPU, as plain Python functions that `compiler` translates."""
