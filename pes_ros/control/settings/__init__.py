"""The `arm`, `driver` and `teleop` sections of the rig file."""
