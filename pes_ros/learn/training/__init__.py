"""Behavior cloning and the training loop."""
