"""The `pes` command: one module per subcommand."""
