"""What another lab needs to train encoders that are compatible with a policy."""
