"""A soak test of the graph in the simulator: `python -m benchmarks.soak [MINUTES]`."""
