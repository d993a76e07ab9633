"""Export of a module to the ONNX graph that a checkpoint holds, in float16 or int8."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import numpy_helper
from torch import Tensor, nn

from pes_ros.core.array_types import Array
from pes_ros.learn.checkpoints.onnx_translation import translate_module
from pes_ros.learn.checkpoints.quantization import quantize_submodule


def to_storage_dtype(array: Array) -> Array:
    """Convert a float32 matrix to float16, which halves a checkpoint. Arithmetic stays float32."""
    return array.astype(np.float16) if array.ndim > 1 and array.dtype == np.float32 else array


def export_onnx_graph(
    module: nn.Module,
    samples: Mapping[str, Tensor],
    int8_submodule: str = "",
    dynamic_length: bool = False,
) -> Array:
    """Return the serialized graph (uint8) of `module` for a batch of one.

    Args:
        module: The module, whose arguments are in the order of `samples`.
        samples: By input name, a batch of typical values.
        int8_submodule: The qualified name of the submodule to quantize, with
            ranges calibrated on `samples`.
        dynamic_length: Whether the second axis of the inputs has a variable length.
    """
    inputs = {name: values[:1].clone() for name, values in samples.items()}
    model = translate_module(module, inputs, dynamic_length)
    if int8_submodule:
        model = quantize_submodule(model, samples, int8_submodule)
    else:
        _store_weights_as_float16(model)
    _remove_metadata(model.graph)
    return np.frombuffer(model.SerializeToString(), np.uint8)


def _remove_metadata(graph: onnx.GraphProto) -> None:
    """Remove the inferred shapes, and the stack traces, which name paths on this computer."""
    graph.ClearField("value_info")
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        element.ClearField("metadata_props")


def _store_weights_as_float16(model: onnx.ModelProto) -> None:
    for initializer in model.graph.initializer:
        name = initializer.name
        array = to_storage_dtype(numpy_helper.to_array(initializer))
        if array.dtype == np.float16:
            initializer.CopyFrom(numpy_helper.from_array(array, f"{name}.half"))
            cast = onnx.helper.make_node(
                "Cast", [initializer.name], [name], to=onnx.TensorProto.FLOAT
            )
            model.graph.node.insert(0, cast)
