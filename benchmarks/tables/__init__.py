"""Markdown tables generated from the results files."""
