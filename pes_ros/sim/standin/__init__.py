"""A stand-in for a real rig: a driver and two cameras without physics, with injectable faults."""
