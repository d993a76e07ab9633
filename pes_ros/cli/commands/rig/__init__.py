"""Commands that start or join a graph."""
