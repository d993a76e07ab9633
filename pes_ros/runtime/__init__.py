"""Checkpoints and inference on NumPy and ONNX Runtime."""
