"""Speed compared with robomimic, LeRobot and stock robosuite. See benchmarks/README.md."""
