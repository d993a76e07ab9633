"""Files, locks, signals and processes."""
