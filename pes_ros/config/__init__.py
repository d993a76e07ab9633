"""The rig file and its sections."""
