"""Arm commands, limits and teleoperation. No module reads a clock: time is always an argument."""
