"""Scripts that run in the peers' own environments. They import nothing from pes_ros."""
