"""Anchor sets and their selection."""
