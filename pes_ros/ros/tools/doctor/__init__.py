"""`pes doctor`: checks of a rig against its running drivers. They never command the robot."""
