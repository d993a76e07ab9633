"""Networks, stitching methods and training, on PyTorch."""
