"""The robosuite simulator: tasks, scripted experts, rendering and rollouts."""
