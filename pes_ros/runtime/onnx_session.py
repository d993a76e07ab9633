"""Execution of the ONNX graph that a checkpoint contains."""

from collections.abc import Mapping

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.errors import PesError, require_known
from pes_ros.runtime.checkpoint import Checkpoint
from pes_ros.system.onnx_runtime import onnxruntime

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_EXTERNAL_DATA_KEYS = b"\x08location", b"\x00location"
"""The protobuf key that loads weights from a file, after its plain or padded length prefix."""


def get_execution_provider(device: str) -> str:
    """Return the name of ONNX Runtime's provider for `device`, which must be available."""
    require_known("encoder device", device, _PROVIDERS)
    if device == "cuda":
        # The dynamic linker does not search the CUDA and cuDNN wheels in site-packages.
        onnxruntime.preload_dlls()
    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise PesError(f"This ONNX Runtime has no {device}. Replace it with onnxruntime-gpu.")
    return _PROVIDERS[device]


class OnnxSession:
    """Loads a graph, and warms it up on `example_inputs`, whose output it validates."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        example_inputs: Mapping[str, Array],
        output_shape: tuple[int, ...],
        device: str = "cpu",
    ) -> None:
        provider = get_execution_provider(device)
        options = onnxruntime.SessionOptions()
        # Nodes share the cores, and a spinning thread pool would starve the others.
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.log_severity_level = 4
        graph = checkpoint.get_tensor("onnx").tobytes()
        if any(key in graph for key in _EXTERNAL_DATA_KEYS):
            raise PesError(
                f"{checkpoint.path}: its network refers to another file, which is not opened."
            )
        try:
            self._session = onnxruntime.InferenceSession(graph, options, [provider])
            self._session.disable_fallback()
            output = self(example_inputs)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise PesError(f"{checkpoint.path}: its network does not run: {error}") from error
        # If CUDA fails to initialize, ONNX Runtime silently falls back to the CPU.
        if provider not in self._session.get_providers():
            raise PesError(
                f"{checkpoint.path}: {device} did not start. Check the GPU's driver and cuDNN."
            )
        if output.shape != output_shape or not np.isfinite(output).all():
            raise PesError(
                f"{checkpoint.path}: its network does not give finite output of shape "
                f"{output_shape}."
            )

    def __call__(self, inputs: Mapping[str, Array]) -> Array:
        """Run one sample, given and returned without a batch axis."""
        batch = {name: value[None] for name, value in inputs.items()}
        output: Array = self._session.run(None, batch)[0][0]
        return output
