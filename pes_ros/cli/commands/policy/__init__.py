"""Commands that train or evaluate policies."""
