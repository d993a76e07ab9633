"""Simulated faults of a whole camera: an overlay, a moved viewpoint, a lost connection."""
