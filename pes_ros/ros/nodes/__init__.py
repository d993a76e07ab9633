"""One module for each node executable."""
