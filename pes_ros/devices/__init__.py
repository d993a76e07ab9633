"""Hardware access without ROS: cameras, the keyboard and a display window."""
