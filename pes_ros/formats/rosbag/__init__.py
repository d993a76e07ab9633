"""rosbag2 bags recorded by other programs."""
