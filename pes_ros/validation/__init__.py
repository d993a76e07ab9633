"""Validation of settings dataclasses against their type annotations."""
