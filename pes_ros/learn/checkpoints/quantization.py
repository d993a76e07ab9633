"""Static int8 quantization of one submodule of an ONNX model."""

import ast
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnxscript import optimizer
from torch import Tensor

import pes_ros.system.onnx_runtime  # noqa: F401  (It must load before the quantizer does.)
from pes_ros.core.array_types import Array

_CALIBRATION_SAMPLE_COUNT = 128
_SCOPES_KEY = "pkg.torch.onnx.name_scopes"
"""The metadata in which the exporter lists the submodules that contain a node."""


class _CalibrationReader:
    """Gives evenly spaced `samples` to ONNX Runtime's quantizer."""

    def __init__(self, samples: Mapping[str, Tensor]) -> None:
        sample_count = min(map(len, samples.values()))
        indices = np.unique(np.linspace(0, sample_count - 1, _CALIBRATION_SAMPLE_COUNT).astype(int))
        self._inputs = (
            {name: values[index, None].numpy() for name, values in samples.items()}
            for index in indices
        )

    def get_next(self) -> dict[str, Array] | None:
        return next(self._inputs, None)


def quantize_submodule(
    model: onnx.ModelProto, samples: Mapping[str, Tensor], submodule: str
) -> onnx.ModelProto:
    """Return `model` with the nodes of `submodule` in int8, calibrated on `samples` by input."""
    from onnxruntime.quantization import QuantType, quant_utils, quantize_static

    # This folds BatchNorm into the convolutions, which is the preprocessing that int8 needs.
    model = optimizer.optimize(model)
    quant_utils.add_pre_process_metadata(model)
    node_names = [node.name for node in model.graph.node if _is_in_submodule(node, submodule)]
    # The quantizer logs to the root logger, which configures itself unless it has a handler.
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "int8.onnx"
            quantize_static(
                model,
                path,
                _CalibrationReader(samples),
                nodes_to_quantize=node_names,
                activation_type=QuantType.QUInt8,
                per_channel=True,
                # On a processor without VNNI, sums of full-range 8-bit products overflow.
                reduce_range=True,
            )
            return onnx.load(path)
    finally:
        logging.root.removeHandler(handler)


def _is_in_submodule(node: onnx.NodeProto, submodule: str) -> bool:
    metadata = {entry.key: entry.value for entry in node.metadata_props}
    scopes = ast.literal_eval(metadata.get(_SCOPES_KEY, "[]"))
    return any(f"{scope}.".startswith(f"{submodule}.") for scope in scopes)
