"""Detection of camera faults."""
