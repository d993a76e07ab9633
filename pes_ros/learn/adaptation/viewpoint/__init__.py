"""Adaptation to a moved or replaced camera, from a few demonstrations without the old view."""
