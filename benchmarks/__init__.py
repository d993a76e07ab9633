"""The measurements behind docs/results.md. README.md describes the methods."""
