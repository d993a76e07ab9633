"""The training device and its mixed precision."""

from functools import cache

import torch
from torch import Tensor, nn


def select_device() -> torch.device:
    """Return the CUDA device if there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def get_autocast_dtype(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit type that `device` supports natively, or None.

    A native type doubles the training speed. An emulated one is much slower than float32.
    """
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bfloat16 else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


def enable_autocast(device: torch.device) -> torch.autocast:
    """Return a context that uses mixed precision if `device` supports it."""
    dtype = get_autocast_dtype(device)
    return torch.autocast(device.type, dtype, enabled=dtype is not None)


def embed_images(encoder: nn.Module, images: Tensor, instructions: Tensor | None = None) -> Tensor:
    """Run `encoder` in mixed precision, and return float32 embeddings (n, feature_width)."""
    with enable_autocast(images.device):
        embeddings: Tensor = encoder(images, instructions)
    return embeddings.float()
