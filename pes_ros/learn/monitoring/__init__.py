"""Training of the camera monitors."""

from pes_ros.learn.host_state import import_triton

# The optimizer makes PyTorch import Triton, so this must come first.
import_triton()
