"""Synthetic lens effects."""
