"""Storage and reading of episodes and datasets."""
