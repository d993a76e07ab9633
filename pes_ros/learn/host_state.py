"""Isolation of PyTorch's process-wide effects from the program that calls this package."""

import ctypes
import os
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

import numpy as np
import torch

_COMPILER_CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
"""PyTorch sets it when its optimizers or its exporter import the compiler."""


def import_triton() -> None:
    """Import Triton, if it is installed, in a way that is safe after the simulator has rendered.

    PyTorch's optimizers and exporter import Triton, which contains its own LLVM. Once Mesa has
    loaded the system's LLVM, the dynamic linker would bind Triton to that one, and crash.
    """
    flags = sys.getdlopenflags()
    if hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        with suppress(ImportError):
            import_module("triton")
    finally:
        sys.setdlopenflags(flags)


@contextmanager
def preserve_host_state() -> Iterator[None]:
    """Restore the global random generators, cuDNN's mode and the environment after the block."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        if _COMPILER_CACHE_VARIABLE not in os.environ:
            stack.callback(os.environ.pop, _COMPILER_CACHE_VARIABLE, None)
        yield
