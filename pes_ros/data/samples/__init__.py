"""Training samples extracted from episodes."""
