"""Inference with a small multilayer perceptron, which is too cheap to need an ONNX graph."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array

LAYER_COUNT = 3


@dataclass(frozen=True)
class Perceptron:
    """Affine layers with a ReLU between them."""

    layers: tuple[Array, ...]
    """Each layer's float32 matrix (inputs + 1, outputs), whose last row is the bias."""

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], name: str) -> "Perceptron":
        """Return the perceptron that `to_tensors` stored under `name`."""
        return cls(tuple(tensors[f"{name}.{index}"] for index in range(LAYER_COUNT)))

    def to_tensors(self, name: str) -> dict[str, Array]:
        return {f"{name}.{index}": layer for index, layer in enumerate(self.layers)}

    def __call__(self, inputs: Array) -> Array:
        """Map `inputs` (..., inputs) to (..., outputs)."""
        values = inputs
        for index, layer in enumerate(self.layers):
            if index:
                np.maximum(values, 0, out=values)
            values = values @ layer[:-1]
            values += layer[-1]
        return values
