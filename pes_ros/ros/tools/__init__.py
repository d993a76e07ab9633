"""Interactive workflows on a rig."""
