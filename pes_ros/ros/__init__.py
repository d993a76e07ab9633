"""The ROS 2 nodes, the code that launches them, and the clients of a running graph."""
