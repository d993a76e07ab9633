"""Simulated episodes, in lockstep or in real time."""
