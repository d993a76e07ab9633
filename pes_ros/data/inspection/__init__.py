"""Summaries, previews and comparisons of policies, checkpoints and datasets."""
