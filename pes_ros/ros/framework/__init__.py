"""The node base class, executor, parameters and DDS configuration."""
