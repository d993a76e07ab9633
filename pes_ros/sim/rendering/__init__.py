"""Offscreen rendering of the simulated cameras."""
