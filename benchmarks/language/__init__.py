"""The language benchmarks. `python -m benchmarks.language` takes an hour, and can be resumed."""
