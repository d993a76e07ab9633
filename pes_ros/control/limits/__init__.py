"""Motion limits in Cartesian and joint space."""
