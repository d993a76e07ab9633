"""ONNX Runtime, loaded with its telemetry disabled. Import it from here, never directly.

Official builds start a thread that uploads usage events, unless ORT_DISABLE_TELEMETRY is set when
the library initializes. It reads the variable only then, so the environment is restored afterwards.
"""

import os

_VARIABLE = "ORT_DISABLE_TELEMETRY"

_was_set = _VARIABLE in os.environ
os.environ.setdefault(_VARIABLE, "1")
try:
    import onnxruntime
finally:
    if not _was_set:
        del os.environ[_VARIABLE]

__all__ = ["onnxruntime"]
