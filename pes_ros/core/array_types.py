"""Aliases for the array types that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""A numeric array, whose shape is given in the docstring of the function that uses it."""

ImageArray = NDArray[np.uint8]
"""An RGB image of shape (height, width, 3) with the top row first, or a stack of such images."""
