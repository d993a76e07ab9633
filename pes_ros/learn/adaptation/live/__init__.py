"""Adaptation of an encoder to a damaged camera, from seconds of its frames and no labels."""
