"""Topic names and ROS 2 message codecs, which need no ROS installation."""
