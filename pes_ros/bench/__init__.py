"""The benchmark grid of `pes bench`: its jobs, their executors, the results and the report."""
