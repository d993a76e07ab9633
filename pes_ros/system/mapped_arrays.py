"""Reading scattered rows of a file-backed array without keeping the file's pages resident."""

import mmap

import numpy as np

from pes_ros.core.array_types import Array, ImageArray

_BLOCK_ROW_COUNT = 256


def copy_rows(images: ImageArray, rows: Array) -> ImageArray:
    """Return `images[rows]`. If `images` maps a file, unmap its pages after each block."""
    buffer: object = images
    while isinstance(buffer, np.ndarray):
        buffer = buffer.base
    result = np.empty((len(rows), *images.shape[1:]), images.dtype)
    for start in range(0, len(rows), _BLOCK_ROW_COUNT):
        block = slice(start, start + _BLOCK_ROW_COUNT)
        result[block] = images[rows[block]]
        if isinstance(buffer, mmap.mmap):
            buffer.madvise(mmap.MADV_DONTNEED)
    return result
