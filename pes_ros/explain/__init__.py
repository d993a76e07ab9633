"""Visualizations of what a policy attends to."""
