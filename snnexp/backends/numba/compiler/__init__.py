"""The infrastructure of kernels: records shared with Python, and the time loop."""
