"""Translation of a module to ONNX with `torch.export` and PyTorch's ONNX exporter.

Each call of the exporter takes about two seconds, whatever the network's size, because it rebuilds
its operator registry and decomposition table. A translation does not depend on the values of the
weights, so each traced graph is translated once in a process and reused with other weights.
"""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

_OPSET_VERSION = 18

_translations: dict[str, onnx.ModelProto] = {}
"""By the text of a traced program, its ONNX model, with the weights as inputs."""


def translate_module(
    module: nn.Module, inputs: Mapping[str, Tensor], dynamic_length: bool = False
) -> onnx.ModelProto:
    """Return the ONNX model of `module`, with no weight folded into another.

    Args:
        module: The module, whose arguments are in the order of `inputs`.
        inputs: By input name, a value of the shape that the model will take.
        dynamic_length: Whether the second axis of the inputs has a variable length.
    """
    shapes = [{1: torch.export.Dim.DYNAMIC} for _ in inputs] if dynamic_length else None
    with _silence_exporter():
        program = torch.export.export(module.eval(), tuple(inputs.values()), dynamic_shapes=shapes)
        key = f"{list(inputs)}{program}"
        if key not in _translations:
            _translations[key] = _translate_program(program, list(inputs))
    model = onnx.ModelProto()
    model.CopyFrom(_translations[key])
    weights = {**program.state_dict, **program.constants}
    for weight_input in model.graph.input[len(inputs) :]:
        array = weights[weight_input.name].detach().numpy()
        model.graph.initializer.append(numpy_helper.from_array(array, weight_input.name))
    del model.graph.input[len(inputs) :]
    return model


def _translate_program(
    program: torch.export.ExportedProgram, input_names: list[str]
) -> onnx.ModelProto:
    onnx_program = torch.onnx.export(
        program,
        input_names=input_names,
        opset_version=_OPSET_VERSION,
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    assert onnx_program is not None
    # The weights become inputs, so that the optimizer cannot fold their values into the graph.
    graph = onnx_program.model.graph
    weights = list(graph.initializers.values())
    graph.initializers.clear()
    for weight in weights:
        weight.const_value = None
    graph.inputs.extend(weights)
    onnx_program.optimize()
    graph = onnx_program.model.graph
    for weight in graph.inputs[len(input_names) :]:
        if not weight.uses():
            graph.inputs.remove(weight)
    return onnx_program.model_proto


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hide the exporter's warnings, which concern torchvision and PyTorch's own deprecations."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
