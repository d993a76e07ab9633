"""Import and export of other tools' datasets: LeRobot, robomimic, robosuite and rosbag2."""
