"""Adaptation of an encoder to a new camera."""
