"""Encoder and decoder networks."""

from pes_ros.learn.host_state import import_triton

# Any use of a network may make PyTorch import Triton, so this must come first.
import_triton()
