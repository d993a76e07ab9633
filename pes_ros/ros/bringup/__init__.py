"""The description of the graph, and the processes that run it."""
