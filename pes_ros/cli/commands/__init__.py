"""One module for each `pes` subcommand."""
